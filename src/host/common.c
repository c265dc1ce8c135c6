// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <regcache/cuda.h>
#include <regcache/device.h>
#include <regcache/inspect.h>

#include "../backend/ibverbs_fork.h"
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

/* Not ANY_THREAD: only libibverbs may be called behind the program's back. */
uint32_t rgc_host_backend_flags(void)
{
	bool has_verbs_device = access("/dev/infiniband", F_OK) == 0;

	return rgc_ibverbs_fork_harms(has_verbs_device) ? REGCACHE_BACKEND_FLUSH_ON_FORK : 0;
}

struct question {
	const char *name;
	bool is_set, is_on;
};

static void answer(void *arg, const struct regcache_setting *setting)
{
	struct question *question = arg;

	if (strcmp(setting->name, question->name) != 0 || setting->problem)
		return;
	question->is_set = strcmp(setting->origin, "default") != 0;
	question->is_on = !strcmp(setting->value, "on");
}

static struct question ask(const char *name)
{
	struct question question = { .name = name };

	regcache_list_settings(NULL, answer, &question);
	return question;
}

bool rgc_host_setting_is_set(const char *name)
{
	return ask(name).is_set;
}

bool rgc_host_wants_stats(void)
{
	return ask("REGCACHE_STATS").is_on;
}

static int open_monitor(uint32_t kind, struct regcache_monitor **monitor)
{
	/* The host already orders its copies and transfers as it sees fit. */
	if (kind == REGCACHE_MEMORY_CUDA)
		return regcache_cuda_monitor_open(REGCACHE_CUDA_NO_SYNC_MEMOPS, monitor);
	return regcache_device_monitor_open(kind, monitor);
}

bool rgc_host_watch_device(struct regcache *cache, uint32_t kind,
			   struct regcache_monitor *_Atomic *kept)
{
	struct regcache_monitor *monitor;
	int ret;

	if (*kept)
		return true;
	if (open_monitor(kind, &monitor))
		return false;
	ret = regcache_monitor_attach(cache, kind, monitor);
	if (ret)
		regcache_monitor_close(monitor);
	else
		*kept = monitor;
	return !ret || ret == -EEXIST;
}

bool rgc_host_close(struct regcache *cache, struct regcache_monitor *cuda)
{
	if (regcache_close(cache))
		return false;
	if (cuda)
		regcache_monitor_close(cuda);
	return true;
}
