/* SPDX-License-Identifier: BSD-2-Clause */
#include "link.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <regcache/fabric.h>

enum kind {
	SEND,
	RECV,
	READ,
	WRITE
};

struct operation {
	struct fi_context2 context; /* first: completions point here */
	bool done;
	int error;
	enum kind kind;
	struct iovec local;
	fi_addr_t peer;
	uint64_t tag;
	struct fi_rma_iov remote;
};

/* This is all that it takes to put a cache on a domain. */
static int open_cache(struct link *link, const struct regcache_config *config)
{
	struct regcache_fabric_config fabric = { .size = sizeof(fabric), .ep = link->ep };
	struct regcache_backend backend = { .size = sizeof(backend) };
	int ret = regcache_fabric_backend(link->domain, link->info, &fabric, &backend);

	if (ret)
		return ret;
	ret = regcache_open(&backend, config, &link->cache);
	if (ret)
		backend.close(backend.ctx);
	return ret;
}

static int find_provider(struct link *link, const char *provider, int mr_modes)
{
	/* All ranks of the examples are on one machine, so sockets need not listen beyond it. */
	bool by_ip = !strstr(provider, "shm") && !strstr(provider, "verbs") &&
		     !strstr(provider, "efa") && !strstr(provider, "cxi");
	struct fi_info *hints = fi_allocinfo();
	int ret;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->mr_mode = mr_modes;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->fabric_attr->prov_name = strdup(provider);
	ret = fi_getinfo(FI_VERSION(1, 17), by_ip ? "127.0.0.1" : NULL, NULL, by_ip ? FI_SOURCE : 0,
			 hints, &link->info);
	fi_freeinfo(hints);
	return ret;
}

static int open_endpoint(struct link *link)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	int ret = fi_fabric(link->info->fabric_attr, &link->fabric, NULL);

	if (!ret)
		ret = fi_domain(link->fabric, link->info, &link->domain, NULL);
	if (!ret)
		ret = fi_av_open(link->domain, &av_attr, &link->av, NULL);
	if (!ret)
		ret = fi_cq_open(link->domain, &cq_attr, &link->cq, NULL);
	if (!ret)
		ret = fi_endpoint(link->domain, link->info, &link->ep, NULL);
	if (!ret)
		ret = fi_ep_bind(link->ep, &link->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV);
	return ret ? ret : fi_enable(link->ep);
}

int link_open(struct link *link, const char *provider, int mr_modes,
	      const struct regcache_config *config)
{
	int ret;

	*link = (struct link){ 0 };
	ret = find_provider(link, provider, mr_modes);
	if (!ret)
		ret = open_endpoint(link);
	if (!ret)
		ret = open_cache(link, config);
	if (ret)
		link_close(link);
	return ret;
}

int link_close(struct link *link)
{
	/* Each of these structs starts with its fid. */
	void *objects[] = { link->ep, link->cq, link->av, link->domain, link->fabric };
	/* The cache goes first: its idle regions keep the domain busy. */
	int ret = link->cache ? regcache_close(link->cache) : 0;

	for (size_t i = 0; !ret && i < sizeof(objects) / sizeof(objects[0]); i++)
		if (objects[i])
			ret = fi_close(objects[i]);
	if (!ret)
		fi_freeinfo(link->info);
	return ret;
}

int link_name(struct link *link, struct link_name *name)
{
	size_t len = sizeof(name->bytes);

	memset(name, 0, sizeof(*name));
	return fi_getname(&link->ep->fid, name->bytes, &len);
}

int link_connect(struct link *link, const struct link_name *name, fi_addr_t *peer)
{
	int ret = fi_av_insert(link->av, name->bytes, 1, peer, 0, NULL);

	if (ret < 0)
		return ret;
	return ret == 1 ? 0 : -FI_EADDRNOTAVAIL;
}

/* Also serves the peers' reads and writes, on providers that do those in software. */
static int progress(struct link *link)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t ret = fi_cq_read(link->cq, &entry, 1);
	struct operation *op;

	if (ret == -FI_EAVAIL)
		ret = fi_cq_readerr(link->cq, &entry, 0);
	if (ret == -FI_EAGAIN) {
		sched_yield();
		return 0;
	}
	if (ret < 0)
		return (int)ret;
	op = entry.op_context;
	if (op) {
		op->error = -abs(entry.err);
		op->done = true;
	}
	return 0;
}

static ssize_t post(struct link *link, struct operation *op, void *desc)
{
	struct fi_msg_rma rma = {
		.msg_iov = &op->local,
		.desc = &desc,
		.iov_count = 1,
		.addr = op->peer,
		.rma_iov = &op->remote,
		.rma_iov_count = 1,
		.context = op,
	};
	void *buf = op->local.iov_base;
	size_t len = op->local.iov_len;

	switch (op->kind) {
	case SEND:
		return fi_tsend(link->ep, buf, len, desc, op->peer, op->tag, op);
	case RECV:
		return fi_trecv(link->ep, buf, len, desc, FI_ADDR_UNSPEC, op->tag, 0, op);
	case READ:
		return fi_readmsg(link->ep, &rma, FI_COMPLETION);
	default:
		return fi_writemsg(link->ep, &rma, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	}
}

static int post_and_wait(struct link *link, struct operation *op, void *desc)
{
	ssize_t posted = -FI_EAGAIN;

	while (!op->done) {
		int ret;

		if (posted == -FI_EAGAIN)
			posted = post(link, op, desc);
		if (posted && posted != -FI_EAGAIN)
			return (int)posted;
		ret = progress(link);
		if (!ret && link->neighbour)
			ret = progress(link->neighbour);
		if (ret)
			return ret;
	}
	return op->error;
}

/* The pattern for any local buffer: get, post with the region's desc, and put on completion. */
static int run(struct link *link, struct operation *op)
{
	uint32_t access = op->kind == RECV || op->kind == READ ? REGCACHE_LOCAL_WRITE : 0;
	const struct regcache_region *region;
	int ret;

	if (!(link->info->domain_attr->mr_mode & FI_MR_LOCAL) || !op->local.iov_len)
		return post_and_wait(link, op, NULL);
	ret = regcache_get(link->cache, op->local.iov_base, op->local.iov_len, access, &region);
	if (ret)
		return ret;
	ret = post_and_wait(link, op, region->desc);
	regcache_put(link->cache, region);
	return ret;
}

int link_send(struct link *link, fi_addr_t peer, uint64_t tag, const void *buf, size_t len)
{
	struct operation op = {
		.kind = SEND, .local = { (void *)buf, len }, .peer = peer, .tag = tag
	};

	return run(link, &op);
}

int link_recv(struct link *link, uint64_t tag, void *buf, size_t len)
{
	struct operation op = { .kind = RECV, .local = { buf, len }, .tag = tag };

	return run(link, &op);
}

int link_expose(struct link *link, const void *buf, size_t len, uint32_t access,
		const struct regcache_region **region, struct link_window *window)
{
	int ret = regcache_get(link->cache, buf, len, access, region);

	if (ret)
		return ret;
	/* The region may start before the buffer. This is right for addresses and for offsets. */
	window->addr = (*region)->iova + ((uintptr_t)buf - (*region)->addr);
	window->len = len;
	window->key = (*region)->rkey;
	return 0;
}

static int run_rma(struct link *link, enum kind kind, fi_addr_t peer, void *buf,
		   const struct link_window *window)
{
	struct operation op = {
		.kind = kind,
		.local = { buf, window->len },
		.peer = peer,
		.remote = { window->addr, window->len, window->key },
	};

	return run(link, &op);
}

int link_read(struct link *link, fi_addr_t peer, void *buf, const struct link_window *window)
{
	return run_rma(link, READ, peer, buf, window);
}

int link_write(struct link *link, fi_addr_t peer, const void *buf, const struct link_window *window)
{
	return run_rma(link, WRITE, peer, (void *)buf, window);
}
