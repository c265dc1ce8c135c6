/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/host.h"

static enum rgc_watch_result host_watch(struct regcache_monitor *monitor, struct rgc_watch *watch)
{
	const struct regcache_monitor_ops *ops = &monitor->ops;

	if (ops->watch &&
	    ops->watch(ops->ctx, watch->range.start, rgc_range_len(watch->range), &watch->token))
		return RGC_UNWATCHED_REFUSED;
	return RGC_WATCHED;
}

static enum rgc_watch_result none_watch(struct regcache_monitor *monitor, struct rgc_watch *watch)
{
	(void)monitor;
	(void)watch;
	return RGC_UNWATCHED_NO_MONITOR;
}

static void host_notify(struct regcache_monitor *monitor, struct rgc_range range)
{
	rgc_subscribers_notify(&monitor->subscribers->caches, REGCACHE_EVENT_UNMAP, range);
}

static void host_query(struct regcache_monitor *monitor, struct regcache_monitor_info *info)
{
	info->live = monitor->class->watch == host_watch ? REGCACHE_MECHANISM_HOST : 0;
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

static const struct rgc_monitor_class none_class = {
	.watch = none_watch,
	.notify = host_notify,
	.query = host_query,
	.close = host_close,
};

int rgc_manual_open(struct regcache_monitor *monitor)
{
	monitor->class = &host_class;
	monitor->any_memory = true;
	return 0;
}

int rgc_none_open(struct regcache_monitor *monitor)
{
	monitor->class = &none_class;
	return 0;
}

void rgc_custom_open(struct regcache_monitor *monitor, const struct regcache_monitor_ops *ops)
{
	monitor->class = &host_class;
	monitor->ops = *ops;
}
