/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Our monitor, as libfabric's imported one.
 *
 * libfabric calls subscribe() and valid() under one global lock, and its notify() takes that lock.
 * Version 1.17 also allocates under it, so a listener that called notify() from inside free()
 * could deadlock. The listener therefore only records the change, and a thread of ours passes it
 * on. Until it has, valid() denies every range that the change touches.
 *
 * Nothing is remembered per subscription. valid() does not say which domain asks and 1.17 never
 * unsubscribes, so one domain's new entry would vouch for another's old one.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_ext.h>

#include <regcache/fabric.h>
#include <regcache/monitor.h>

#include "changes.h"
#include "error.h"
#include "os/placement.h"

/* The first version with fi_open("mr_cache"). */
#define IMPORT_VERSION FI_VERSION(1, 13)

struct regcache_fabric_bridge {
	struct fid_mem_monitor exported; /* first, so that callbacks can cast it */
	struct regcache_monitor *monitor;
	bool owns_monitor;
	uint32_t flags;
	struct regcache_listener *listener;
	/* In a page that any fork wipes: a child has the parent's entries, but no thread. */
	bool *in_opener;
	pid_t opener; /* not 0 where a sandbox refuses to wipe it */
	atomic_bool in_use, stopping;
	pthread_t thread;
	sem_t work;
	struct rgc_changes changes;
};

static bool is_opener(const struct regcache_fabric_bridge *bridge)
{
	return *bridge->in_opener && (!bridge->opener || bridge->opener == getpid());
}

/* Held while our thread is inside libfabric, lest a child inherit libfabric's lock taken. */
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;
static int fork_error;

static void pause_delivery(void)
{
	pthread_mutex_lock(&delivery_lock);
}

static void resume_delivery(void)
{
	pthread_mutex_unlock(&delivery_lock);
}

static void add_fork_handlers(void)
{
	fork_error = -pthread_atfork(pause_delivery, resume_delivery, resume_delivery);
}

static struct regcache_fabric_bridge *bridge_of(struct fid_mem_monitor *exported)
{
	return (struct regcache_fabric_bridge *)exported;
}

static int bridge_start(struct fid_mem_monitor *exported)
{
	const char *choice = secure_getenv("FI_MR_CACHE_MONITOR");

	/* Importing a monitor overrides this setting, and would turn the cache back on. */
	if (choice && strcmp(choice, "disabled") == 0)
		return -FI_ENOSYS;
	bridge_of(exported)->in_use = true;
	return 0;
}

static void bridge_stop(struct fid_mem_monitor *exported)
{
	bridge_of(exported)->in_use = false;
}

/* After an error, libfabric uses the registration once and does not keep it. */
static int bridge_subscribe(struct fid_mem_monitor *exported, const void *addr, size_t len)
{
	struct regcache_fabric_bridge *bridge = bridge_of(exported);
	int ret;

	if (!is_opener(bridge) || !len)
		return -FI_ENOSYS;
	rgc_changes_follow(&bridge->changes, (uintptr_t)addr, len);
	ret = regcache_monitor_watch(bridge->monitor, (uintptr_t)addr, len, bridge->flags);
	return ret ? ret : regcache_monitor_sync(bridge->monitor, (uintptr_t)addr, len);
}

static void bridge_unsubscribe(struct fid_mem_monitor *exported, const void *addr, size_t len)
{
	(void)exported;
	(void)addr;
	(void)len;
}

static bool bridge_valid(struct fid_mem_monitor *exported, const void *addr, size_t len)
{
	struct regcache_fabric_bridge *bridge = bridge_of(exported);

	return is_opener(bridge) &&
	       regcache_monitor_sync(bridge->monitor, (uintptr_t)addr, len) == 0 &&
	       !rgc_changes_touch(&bridge->changes, (uintptr_t)addr, len);
}

static struct fi_ops_mem_monitor bridge_ops = {
	.size = sizeof(bridge_ops),
	.start = bridge_start,
	.stop = bridge_stop,
	.subscribe = bridge_subscribe,
	.unsubscribe = bridge_unsubscribe,
	.valid = bridge_valid,
};

/* Runs inside munmap(), perhaps in a signal handler. */
static void record_change(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	struct regcache_fabric_bridge *bridge = arg;

	(void)event;
	if (len && is_opener(bridge) && rgc_changes_add(&bridge->changes, addr, len))
		sem_post(&bridge->work);
}

static void deliver_change(void *arg, uintptr_t addr, size_t len)
{
	struct fid_mem_monitor *exported = arg;

	pause_delivery();
	exported->import_ops->notify(exported, (const void *)addr, len);
	resume_delivery();
}

static void *deliver_changes(void *arg)
{
	struct regcache_fabric_bridge *bridge = arg;

	while (!bridge->stopping)
		if (sem_wait(&bridge->work) == 0)
			rgc_changes_drain(&bridge->changes, deliver_change, &bridge->exported);
	return NULL;
}

static int start_thread(struct regcache_fabric_bridge *bridge)
{
	sigset_t all, before;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	ret = -pthread_create(&bridge->thread, NULL, deliver_changes, bridge);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ret)
		return ret;
	rgc_place_thread(bridge->thread);
	pthread_setname_np(bridge->thread, "regcache-fi");
	return 0;
}

static void stop_thread(struct regcache_fabric_bridge *bridge)
{
	if (!is_opener(bridge))
		return;
	bridge->stopping = true;
	sem_post(&bridge->work);
	pthread_join(bridge->thread, NULL);
}

static int mark_opener(struct regcache_fabric_bridge *bridge)
{
	bool *mark = mmap(NULL, sizeof(*mark), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	if (mark == MAP_FAILED)
		return -ENOMEM;
	bridge->in_opener = mark;
	*mark = true;
	if (madvise(mark, sizeof(*mark), MADV_WIPEONFORK))
		bridge->opener = getpid();
	return 0;
}

static int export_to_libfabric(struct regcache_fabric_bridge *bridge)
{
	struct fi_param *params;
	struct fid *cache;
	int count, ret;

	/*
	 * fi_open() does not initialise libfabric, and initialising it later could replace our
	 * monitor with the one that FI_MR_CACHE_MONITOR names. This is the cheapest call that does.
	 */
	ret = fi_getparams(&params, &count);
	if (ret)
		return rgc_fabric_errno(ret);
	fi_freeparams(params);

	ret = fi_open(IMPORT_VERSION, "mr_cache", NULL, 0, 0, &cache, NULL);
	if (ret)
		return rgc_fabric_errno(ret);
	bridge->exported.fid.fclass = FI_CLASS_MEM_MONITOR;
	bridge->exported.export_ops = &bridge_ops;
	ret = fi_import_fid(cache, &bridge->exported.fid, 0);
	fi_close(cache);
	return rgc_fabric_errno(ret);
}

/* Undoes as much of bridge_connect() as was done, once the thread is gone. */
static void bridge_free(struct regcache_fabric_bridge *bridge)
{
	if (bridge->listener)
		regcache_monitor_unlisten(bridge->listener);
	if (bridge->owns_monitor)
		regcache_monitor_close(bridge->monitor);
	if (bridge->in_opener)
		munmap(bridge->in_opener, sizeof(*bridge->in_opener));
	sem_destroy(&bridge->work);
	free(bridge);
}

static int bridge_connect(struct regcache_fabric_bridge *bridge)
{
	int ret = mark_opener(bridge);

	if (ret)
		return ret;
	if (!bridge->monitor) {
		ret = regcache_monitor_open(NULL, &bridge->monitor);
		if (ret)
			return ret;
		bridge->owns_monitor = true;
	}
	/* A new mapping may be the first news of an unmap that is still being reported. */
	ret = regcache_monitor_listen(bridge->monitor, REGCACHE_EVENT_MAP | REGCACHE_EVENT_UNMAP,
				      record_change, bridge, &bridge->listener);
	if (ret)
		return ret;
	/* The thread has nothing to deliver before libfabric has subscribed to something. */
	ret = start_thread(bridge);
	if (ret)
		return ret;
	ret = export_to_libfabric(bridge);
	if (ret)
		stop_thread(bridge);
	return ret;
}

int regcache_fabric_bridge_open(struct regcache_monitor *monitor, uint32_t flags,
				struct regcache_fabric_bridge **bridge)
{
	struct regcache_fabric_bridge *made;
	int ret;

	if (!bridge || flags & ~(uint32_t)REGCACHE_KEEP_SHARED)
		return -EINVAL;
	pthread_once(&fork_once, add_fork_handlers);
	if (fork_error)
		return fork_error;

	made = calloc(1, sizeof(*made));
	if (!made)
		return -ENOMEM;
	made->monitor = monitor;
	made->flags = flags;
	sem_init(&made->work, 0, 0);
	ret = bridge_connect(made);
	if (ret) {
		bridge_free(made);
		return ret;
	}
	*bridge = made;
	return 0;
}

int regcache_fabric_bridge_close(struct regcache_fabric_bridge *bridge)
{
	if (!bridge)
		return -EINVAL;
	if (bridge->in_use)
		return -EBUSY;
	stop_thread(bridge);
	fi_close(&bridge->exported.fid);
	bridge_free(bridge);
	return 0;
}
