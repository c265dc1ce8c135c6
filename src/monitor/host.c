/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/host.h"

#include "sync/lock.h"

static enum rgc_watch_result host_watch(struct regcache_monitor *monitor, struct rgc_watch *watch)
{
	const struct regcache_monitor_ops *ops = &monitor->ops;

	RGC_ASSERT_NO_LOCKS();
	if (monitor->mode == RGC_HOST_NONE)
		return RGC_UNWATCHED_NO_MONITOR;
	if (ops->watch &&
	    ops->watch(ops->ctx, watch->range.start, rgc_range_len(watch->range), &watch->token))
		return RGC_UNWATCHED_REFUSED;
	return RGC_WATCHED;
}

static void host_notify(struct regcache_monitor *monitor, struct rgc_range range)
{
	rgc_subscribers_notify(&monitor->subscribers->caches, RGC_EVENT_CHANGED, range);
}

static void host_query(struct regcache_monitor *monitor, struct regcache_monitor_info *info)
{
	info->live = monitor->mode == RGC_HOST_NONE ? 0 : REGCACHE_MECHANISM_HOST;
}

static void host_close(struct regcache_monitor *monitor)
{
	if (monitor->ops.close)
		monitor->ops.close(monitor->ops.ctx);
}

static const struct rgc_monitor_class host_class = {
	.watch = host_watch,
	.notify = host_notify,
	.query = host_query,
	.close = host_close,
};

int rgc_host_open(struct regcache_monitor *monitor, int which)
{
	monitor->class = &host_class;
	monitor->mode = which;
	monitor->any_memory = which == RGC_HOST_MANUAL;
	return 0;
}
