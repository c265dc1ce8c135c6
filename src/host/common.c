// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <regcache/cuda.h>
#include <regcache/inspect.h>

#include "common.h"
#include "rank.h"

void rgc_host_name(const char *transport, const char *device, char name[RGC_HOST_NAME_SIZE])
{
	long rank = rgc_host_rank();
	int used = rank < 0 ? 0 : snprintf(name, RGC_HOST_NAME_SIZE, "rank%ld/", rank);

	snprintf(name + used, RGC_HOST_NAME_SIZE - (size_t)used, "%s/%s",
		 transport ? transport : "unnamed", device ? device : "unnamed");
	for (char *c = name; *c; c++) {
		if (*c <= ' ' || *c > '~' || *c == '=')
			*c = '_';
	}
}

static void find_stats(void *arg, const struct regcache_setting *setting)
{
	if (!strcmp(setting->name, "REGCACHE_STATS") && !setting->problem)
		*(bool *)arg = !strcmp(setting->value, "on");
}

bool rgc_host_wants_stats(void)
{
	bool on = false;

	regcache_list_settings(NULL, find_stats, &on);
	return on;
}

static struct regcache_monitor *cuda_monitor;

static void open_cuda_monitor(void)
{
	/* The host already orders its copies and transfers as it sees fit. */
	regcache_cuda_monitor_open(REGCACHE_CUDA_NO_SYNC_MEMOPS, &cuda_monitor);
}

bool rgc_host_watch_cuda(struct regcache *cache, atomic_bool *attached)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret;

	if (*attached)
		return true;
	pthread_once(&once, open_cuda_monitor);
	if (!cuda_monitor)
		return false;
	ret = regcache_monitor_attach(cache, REGCACHE_MEMORY_CUDA, cuda_monitor);
	if (!ret || ret == -EEXIST)
		*attached = true;
	return *attached;
}
