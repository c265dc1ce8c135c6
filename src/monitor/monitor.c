/* SPDX-License-Identifier: BSD-2-Clause */
/* The public calls on monitors. */
#include "monitor/monitor.h"

#include "base/parse.h"
#include "base/sized.h"
#include "base/text.h"
#include "monitor/host.h"
#include "monitor/system/system.h"
#include "monitor/track/forks.h"
#include "monitor/track/report.h"
#include "os/assert.h"
#include "os/memory.h"
#include "runtime/object.h"

#define INFO_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_monitor_info, missing)
#define OPS_SIZE_1_0 RGC_SIZE_THROUGH(struct regcache_monitor_ops, watch)

struct regcache_listener {
	struct rgc_subscriber subscriber;
	struct regcache_monitor *monitor;
};

static const struct builtin {
	const char *name, *spellings;
	int (*open)(struct regcache_monitor *monitor, int which);
	int which;
} builtins[] = {
	{ "auto", "auto default", rgc_system_open, RGC_SYSTEM_AUTO },
	{ "strict", "strict", rgc_system_open, RGC_SYSTEM_STRICT },
	{ "uffd", "uffd userfaultfd", rgc_system_open, RGC_SYSTEM_UFFD },
	{ "hooks", "hooks memhooks", rgc_system_open, RGC_SYSTEM_HOOKS },
	{ "reloc", "reloc", rgc_system_open, RGC_SYSTEM_RELOC },
	{ "kdreg2", "kdreg2", rgc_system_open, RGC_SYSTEM_KDREG2 },
	{ "manual", "manual", rgc_host_open, RGC_HOST_MANUAL },
	{ RGC_MONITOR_NONE, "none off disabled", rgc_host_open, RGC_HOST_NONE },
};

static const struct builtin *find_builtin(const char *text)
{
	for (size_t i = 0; i < RGC_COUNT(builtins); i++)
		if (rgc_parse_word(text, builtins[i].spellings))
			return &builtins[i];
	return NULL;
}

const char *rgc_monitor_name(const char *text)
{
	const struct builtin *builtin = find_builtin(text);

	return builtin ? builtin->name : NULL;
}

static struct regcache_monitor *new_monitor(const char *name)
{
	struct regcache_monitor *monitor;

	rgc_object_pin_self();
	monitor = rgc_subscribers_init() ? NULL : rgc_map(sizeof(*monitor));
	if (monitor) {
		monitor->subscribers = &monitor->own_subscribers;
		rgc_append(monitor->name, sizeof(monitor->name), "%s", name);
	}
	return monitor;
}

static void describe(struct regcache_monitor *monitor, struct regcache_monitor_info *info)
{
	*info = (struct regcache_monitor_info){ .size = sizeof(*info) };
	memcpy(info->name, monitor->name, sizeof(info->name));
	monitor->class->query(monitor, info);
}

int rgc_monitor_open(const char *name, struct regcache_monitor_info *info,
		     struct regcache_monitor **monitor)
{
	const struct builtin *builtin;
	struct regcache_monitor *fresh;
	int err;

	if (!name)
		name = rgc_getenv("REGCACHE_MONITOR");
	builtin = name ? find_builtin(name) : builtins;
	if (!builtin)
		return -EINVAL;
	fresh = new_monitor(builtin->name);
	if (!fresh)
		return -ENOMEM;
	err = builtin->open(fresh, builtin->which);
	if (!fresh->class) {
		rgc_unmap(fresh, sizeof(*fresh));
		return err;
	}
	describe(fresh, info);
	if (err)
		regcache_monitor_close(fresh);
	else
		*monitor = fresh;
	return err;
}

int regcache_monitor_open(const char *name, struct regcache_monitor **monitor)
{
	struct regcache_monitor_info info;

	return monitor ? rgc_monitor_open(name, &info, monitor) : -EINVAL;
}

int regcache_monitor_try(const char *name, struct regcache_monitor_info *info)
{
	struct regcache_monitor_info ours = { 0 };
	struct regcache_monitor *monitor = NULL;
	int err = rgc_sized_check(info, INFO_SIZE_1_0);

	if (!err)
		err = rgc_monitor_open(name, &ours, &monitor);
	if (!err)
		regcache_monitor_close(monitor);
	if (ours.size)
		rgc_sized_write(info, &ours, sizeof(ours));
	return err;
}

int regcache_monitor_create(const struct regcache_monitor_ops *ops,
			    struct regcache_monitor **monitor)
{
	struct regcache_monitor_ops ours;
	struct regcache_monitor *fresh;

	if (!monitor || rgc_sized_read(&ours, sizeof(ours), ops, OPS_SIZE_1_0))
		return -EINVAL;
	fresh = new_monitor(ours.name ? ours.name : "custom");
	if (!fresh)
		return -ENOMEM;
	fresh->ops = ours;
	*monitor = fresh;
	return rgc_host_open(fresh, RGC_HOST_CUSTOM);
}

int regcache_monitor_close(struct regcache_monitor *monitor)
{
	if (!monitor)
		return -EINVAL;
	if (monitor->users)
		return -EBUSY;
	rgc_fork_check();
	monitor->class->close(monitor);
	rgc_unmap(monitor, sizeof(*monitor));
	return 0;
}

int regcache_monitor_query(struct regcache_monitor *monitor, struct regcache_monitor_info *info)
{
	struct regcache_monitor_info ours;

	if (!monitor || rgc_sized_check(info, INFO_SIZE_1_0))
		return -EINVAL;
	rgc_monitor_reinit_after_fork(monitor);
	describe(monitor, &ours);
	rgc_sized_write(info, &ours, sizeof(ours));
	return 0;
}

void regcache_monitor_notify(struct regcache_monitor *monitor, uintptr_t addr, size_t len)
{
	if (!monitor || !len)
		return;
	monitor->class->notify(monitor, rgc_range_of(addr, len));
	rgc_subscribers_notify(&monitor->subscribers->listeners, REGCACHE_EVENT_UNMAP,
			       rgc_range_of(addr, len));
}

void rgc_monitor_subscribe(struct regcache_monitor *monitor, struct rgc_subscriber *cache)
{
	monitor->users++;
	rgc_subscriber_add(&monitor->subscribers->caches, cache);
}

void rgc_monitor_unsubscribe(struct regcache_monitor *monitor, struct rgc_subscriber *cache)
{
	rgc_subscriber_remove(&monitor->subscribers->caches, cache);
	RGC_ASSERT(monitor->users > 0);
	monitor->users--;
}

int regcache_monitor_listen(struct regcache_monitor *monitor, uint32_t events,
			    void (*notify)(void *arg, uint32_t event, uintptr_t addr, size_t len),
			    void *arg, struct regcache_listener **listener)
{
	struct regcache_listener *fresh;

	if (!monitor || !notify || !listener || !events ||
	    events & ~(uint32_t)(REGCACHE_EVENT_MAP | REGCACHE_EVENT_UNMAP))
		return -EINVAL;
	rgc_fork_check();
	fresh = rgc_map(sizeof(*fresh));
	if (!fresh)
		return -ENOMEM;
	fresh->monitor = monitor;
	fresh->subscriber.events = events;
	fresh->subscriber.notify = notify;
	fresh->subscriber.arg = arg;
	monitor->users++;
	rgc_subscriber_add(&monitor->subscribers->listeners, &fresh->subscriber);
	*listener = fresh;
	return 0;
}

int regcache_monitor_unlisten(struct regcache_listener *listener)
{
	if (!listener)
		return -EINVAL;
	rgc_fork_check();
	rgc_subscriber_remove(&listener->monitor->subscribers->listeners, &listener->subscriber);
	listener->monitor->users--;
	rgc_unmap(listener, sizeof(*listener));
	return 0;
}

int regcache_monitor_sync(struct regcache_monitor *monitor, uintptr_t addr, size_t len)
{
	if (!monitor || !len || len > UINTPTR_MAX - addr)
		return -EINVAL;
	rgc_monitor_reinit_after_fork(monitor);
	if (monitor->subscribers == &rgc_system_subscribers)
		rgc_forks_tell_listeners();
	return rgc_monitor_admit(monitor, rgc_range_of(addr, len)) ? 0 : -EAGAIN;
}

int regcache_monitor_watch(struct regcache_monitor *monitor, uintptr_t addr, size_t len,
			   uint32_t flags)
{
	static const int errors[RGC_WATCH_RESULTS] = {
		[RGC_UNWATCHED_NO_MONITOR] = -ENOTSUP,
		[RGC_UNWATCHED_SHARED] = -EPERM,
		[RGC_UNWATCHED_CHANGING] = -EAGAIN,
		[RGC_UNWATCHED_REFUSED] = -EFAULT,
	};
	struct rgc_watch watch = { .range = rgc_range_of(addr, len),
				   .keep_shared = flags,
				   .no_token = true };
	int err = regcache_monitor_sync(monitor, addr, len);

	if (err != -EINVAL && flags & ~(uint32_t)REGCACHE_KEEP_SHARED)
		return -EINVAL;
	if (err)
		return err;
	/* Nobody would give such a watch its token back, or end it. The hooks need none. */
	if (rgc_monitor_has_tokens(monitor) && monitor->subscribers != &rgc_system_subscribers)
		return -ENOTSUP;
	monitor->subscribers->has_own_watches = true;
	return errors[monitor->class->watch(monitor, &watch)];
}
