/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A reliable libfabric endpoint on which every buffer is registered through regcache. Calls block,
 * and return 0 or a negative error that fi_strerror() knows.
 */
#ifndef LINK_H
#define LINK_H

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <regcache.h>

/* The modes that a program on regcache can accept at no cost. */
#define LINK_MR_MODES                                                                              \
	(FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

struct link {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct regcache *cache;
	struct link *neighbour; /* optional: another link that progresses while this one waits */
};

struct link_name {
	char bytes[256];
};

/* All that a peer needs to reach a buffer. */
struct link_window {
	uint64_t addr, len, key;
};

/* `mr_modes` are those that the provider may demand. `config` may be NULL. */
int link_open(struct link *link, const char *provider, int mr_modes,
	      const struct regcache_config *config);
int link_close(struct link *link);
int link_name(struct link *link, struct link_name *name);
int link_connect(struct link *link, const struct link_name *name, fi_addr_t *peer);

int link_send(struct link *link, fi_addr_t peer, uint64_t tag, const void *buf, size_t len);
/* From any peer. */
int link_recv(struct link *link, uint64_t tag, void *buf, size_t len);

/* Put the region once the peer has finished with the window. */
int link_expose(struct link *link, const void *buf, size_t len, uint32_t access,
		const struct regcache_region **region, struct link_window *window);
int link_read(struct link *link, fi_addr_t peer, void *buf, const struct link_window *window);
int link_write(struct link *link, fi_addr_t peer, const void *buf,
	       const struct link_window *window);

#endif
