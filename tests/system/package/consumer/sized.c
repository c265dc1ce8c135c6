/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Passes every sized struct to a library that may have been built with others. Each struct ends
 * where its page does, so a library that goes by its own sizeof faults.
 *
 * With -DGROWN it is built from headers with appended fields, to run on today's library.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <liburing.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <regcache/cuda_ipc.h>
#include <regcache/fabric.h>
#include <regcache/inspect.h>
#include <regcache/monitor.h>
#include <regcache/pair.h>
#include <regcache/peer.h>
#include <regcache/shm.h>
#include <regcache/uring.h>

#include "expect.h"

#define FENCED(type) ((struct type *)fenced(sizeof(struct type)))

#ifdef GROWN
#define THEIRS_IS_OTHER(theirs) ((theirs)->size < sizeof(*(theirs)))
#else
#define THEIRS_IS_OTHER(theirs) ((theirs)->size > sizeof(*(theirs)))
#endif

static char buffer[64];

static void *fenced(size_t size)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(pages != MAP_FAILED && mprotect(pages, page, PROT_READ | PROT_WRITE) == 0);
	return memcpy(pages + page - size, &size, sizeof(size));
}

static struct regcache_backend *shm_backend(void)
{
	struct regcache_backend *backend = FENCED(regcache_backend);

	EXPECT(regcache_shm_backend(0, 0, backend) == 0 && backend->size == sizeof(*backend));
	return backend;
}

static int see_region(void *seen, const struct regcache_region_info *info)
{
	EXPECT(THEIRS_IS_OTHER(info) && info->space == 7 && info->flags & REGCACHE_REGION_KEPT);
	++*(int *)seen;
	return 0;
}

static void see_setting(void *seen, const struct regcache_setting *setting)
{
	EXPECT(THEIRS_IS_OTHER(setting));
	*(int *)seen += !strcmp(setting->value, "12345") && !strcmp(setting->origin, "program");
}

static void use_cache(const struct regcache_backend *backend)
{
	struct regcache_monitor_info *info = FENCED(regcache_monitor_info);
	struct regcache_monitor_ops *ops = FENCED(regcache_monitor_ops);
	struct regcache_request *req = FENCED(regcache_request);
	struct regcache_config *config = FENCED(regcache_config);
	struct regcache_stats *stats = FENCED(regcache_stats);
	struct regcache_limits *limits = FENCED(regcache_limits);
	const struct regcache_region *region;
	struct regcache *cache;
	size_t count = 1;
	int seen = 0;

	ops->name = "fenced";
	EXPECT(regcache_monitor_create(ops, &config->monitor) == 0);
	EXPECT(regcache_monitor_query(config->monitor, info) == 0 && !strcmp(info->name, "fenced"));
	EXPECT(regcache_monitor_try("none", info) == 0 && !strcmp(info->name, "none"));
	config->max_regions = 12345;
	EXPECT(regcache_list_settings(config, see_setting, &seen) == 0 && seen == 1);
	EXPECT(regcache_open(backend, config, &cache) == 0);

	req->addr = (uintptr_t)buffer;
	req->len = sizeof(buffer);
	req->space = 7;
	EXPECT(regcache_get_pieces(cache, req, 1, &region, &count) == 0 && count == 1);
	regcache_put(cache, region);
	limits->max_bytes = 1 << 30;
	EXPECT(regcache_set_limits(cache, limits) == 0);
	limits->max_bytes = 0;
	EXPECT(regcache_read_limits(cache, limits) == 0 && limits->max_bytes == 1 << 30);
	for (int i = 0; i < 2; i++) {
		EXPECT(regcache_get_ex(cache, req, &region) == 0);
		regcache_put(cache, region);
	}
	EXPECT(regcache_walk(cache, see_region, &seen) == 0 && seen == 2);
#ifdef GROWN
	req->appended = stats->appended = config->appended = limits->appended = 1;
	EXPECT(regcache_set_limits(cache, limits) == -EINVAL);
	EXPECT(regcache_get_ex(cache, req, &region) == -EINVAL);
	EXPECT(regcache_open(backend, config, &cache) == -EINVAL);
	EXPECT(regcache_read_stats(cache, stats) == 0 && stats->appended == 0);
#endif
	EXPECT(regcache_read_stats(cache, stats) == 0 && stats->size == sizeof(*stats));
	EXPECT(stats->hits == 2 && stats->misses == 1);
	EXPECT(regcache_close(cache) == 0 && regcache_monitor_close(config->monitor) == 0);
}

static void use_pair(void)
{
	const struct regcache_backend *members[] = { shm_backend(), shm_backend() };
	struct regcache_backend *pair = FENCED(regcache_backend);

	EXPECT(regcache_pair_backend(members, 2, FENCED(regcache_pair_config), pair) == 0);
	use_cache(pair);
}

static void use_uring(void)
{
	struct regcache_backend *backend = FENCED(regcache_backend);
	struct io_uring ring;

	if (io_uring_queue_init(1, &ring, 0)) {
		puts("skipped: the io_uring backend, since io_uring is not allowed here");
		return;
	}
	EXPECT(regcache_uring_backend(&ring, 4, backend) == 0);
	use_cache(backend);
	io_uring_queue_exit(&ring);
}

static void use_fabric(void)
{
	struct regcache_backend *backend = FENCED(regcache_backend);
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	hints->fabric_attr->prov_name = strdup("tcp");
	EXPECT(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info) == 0);
	EXPECT(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
	EXPECT(fi_domain(fabric, info, &domain, NULL) == 0);
	EXPECT(regcache_fabric_backend(domain, info, FENCED(regcache_fabric_config), backend) == 0);
	use_cache(backend);
	EXPECT(fi_close(&domain->fid) == 0 && fi_close(&fabric->fid) == 0);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

static void use_peer(void)
{
	struct regcache_peer_method_info *info = FENCED(regcache_peer_method_info);
	struct regcache_peer_card card;
	struct regcache_peer *peer;

	EXPECT(regcache_peer_make_card(0, &card) == 0);
	EXPECT(regcache_peer_try(&card, REGCACHE_PEER_FD, info) == 0 && !strcmp(info->name, "fd"));
	EXPECT(regcache_peer_open_ex(&card, FENCED(regcache_peer_config), &peer) == 0);
	EXPECT(regcache_peer_close(peer) == 0);
}

/* The struct is read before the driver or its context is missed. */
static void use_cuda_ipc(void)
{
	struct regcache_cuda_ipc_config *config = FENCED(regcache_cuda_ipc_config);
	struct regcache_cuda_ipc *ipc;
	int err = regcache_cuda_ipc_open(config, &ipc);

	EXPECT(err == -ENOTSUP || err == -ENXIO);
#ifdef GROWN
	config->appended = 1;
	EXPECT(regcache_cuda_ipc_open(config, &ipc) == -EINVAL);
#endif
}

int main(void)
{
	use_cache(shm_backend());
	use_pair();
	use_uring();
	use_fabric();
	use_peer();
	use_cuda_ipc();
	return 0;
}
