/* SPDX-License-Identifier: BSD-2-Clause */
/* A host that listens to the monitor can drop hooks of its own. */
#include <sys/shm.h>

#include "faults.h"

#define MAP REGCACHE_EVENT_MAP
#define UNMAP REGCACHE_EVENT_UNMAP
#define UNDER_PATCHES (UNDER_ALL & ~UNDER_UFFD)

/* Collects the kinds of event that cover one range. */
struct ear {
	_Atomic uintptr_t start, end;
	atomic_uint heard;
	struct regcache_listener *listener;
};

static struct regcache_monitor *monitor;
static struct ear ear;

static void hear(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	struct ear *self = arg;

	if (addr <= self->start && self->end - addr <= len)
		self->heard |= event;
}

static void listen_with(struct ear *self, uint32_t events)
{
	if (!monitor)
		assert_int_equal(regcache_monitor_open(NULL, &monitor), 0);
	assert_int_equal(regcache_monitor_listen(monitor, events, hear, self, &self->listener), 0);
}

static void aim(struct ear *self, const char *addr, size_t len)
{
	self->start = (uintptr_t)addr;
	self->end = (uintptr_t)addr + len;
	self->heard = 0;
}

static uint32_t heard(struct ear *self)
{
	assert_int_equal(regcache_monitor_sync(monitor, self->start, self->end - self->start), 0);
	return atomic_exchange(&self->heard, 0);
}

static void mapping_calls_are_heard(void)
{
	char *buf = rgc_quiet_address(), *moved = buf + 16 * PAGE;
	size_t len = 2 * PAGE;

	listen_with(&ear, MAP | UNMAP);
	for (enum rgc_route via = RGC_VIA_LIBC; via <= RGC_VIA_SYSCALL; via++) {
		aim(&ear, buf, len);
		assert_int_equal(rgc_map_at(via, buf, len, RGC_MAP_FIXED_NOREPLACE), 0);
		assert_true(heard(&ear) & MAP);
		assert_int_equal(rgc_advise(via, buf, len, MADV_WILLNEED), 0);
		assert_int_equal(heard(&ear), 0);
		assert_int_equal(rgc_advise(via, buf, len, MADV_DONTNEED), 0);
		assert_int_equal(heard(&ear), UNMAP);
		assert_int_equal(rgc_map_at(via, buf, len, MAP_FIXED), 0);
		assert_int_equal(heard(&ear), MAP | UNMAP);
		assert_true(rgc_call(via, SYS_mremap, (long)buf, (long)len, (long)len,
				     MREMAP_MAYMOVE | MREMAP_FIXED, (long)moved) > 0);
		assert_int_equal(heard(&ear), UNMAP);
		assert_true(rgc_call(via, SYS_mremap, (long)moved, (long)len, (long)len,
				     MREMAP_MAYMOVE | MREMAP_FIXED, (long)buf) > 0);
		assert_true(heard(&ear) & MAP);
		assert_int_equal(rgc_unmap_via(via, buf, len), 0);
		assert_int_equal(heard(&ear), UNMAP);
	}
}

static void segments_and_the_break_are_heard(void)
{
	int id = shmget(IPC_PRIVATE, 4 * PAGE, 0600);
	char *buf = rgc_quiet_address(), *top;

	listen_with(&ear, MAP | UNMAP);
	aim(&ear, buf, 4 * PAGE);
	assert_ptr_equal(shmat(id, buf, 0), buf);
	shmctl(id, IPC_RMID, NULL);
	assert_true(heard(&ear) & MAP);
	assert_int_equal(shmdt(buf), 0);
	assert_int_equal(heard(&ear), UNMAP);

	top = sbrk(0);
	aim(&ear, top + PAGE, 2 * PAGE);
	assert_ptr_equal(sbrk(4 * (intptr_t)PAGE), top);
	assert_true(heard(&ear) & MAP);
	assert_int_equal(brk(top), 0);
	assert_int_equal(heard(&ear), UNMAP);
}

static void a_free_inside_libc_is_heard(void)
{
	char *block = malloc(64 * MIB);

	if (sanitized)
		skip_because("the sanitizer holds freed blocks back");
	listen_with(&ear, UNMAP);
	aim(&ear, block, 64 * MIB);
	assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)block, 64 * MIB, 0), 0);
	free(block);
	assert_int_equal(heard(&ear), UNMAP);
}

static void an_unhooked_unmap_of_a_watched_range_is_heard_by_the_next_sync(void)
{
	char *buf = map_quiet(PAGE);

	listen_with(&ear, UNMAP);
	aim(&ear, buf, PAGE);
	for (unsigned long round = 0; keep_going(round, 100); round++) {
		assert_int_equal(regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0), 0);
		assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, PAGE, MAP_FIXED), 0);
		assert_int_equal(heard(&ear), UNMAP);
	}
}

static void shared_memory_is_watched_only_on_request(void)
{
	void *shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	listen_with(&ear, UNMAP);
	assert_true(regcache_monitor_watch(monitor, (uintptr_t)shared, PAGE, 0) < 0);
	assert_int_equal(
		regcache_monitor_watch(monitor, (uintptr_t)shared, PAGE, REGCACHE_KEEP_SHARED), 0);
}

static void each_listener_hears_its_own_events_until_it_leaves(void)
{
	char *buf = map_quiet(PAGE);
	struct ear other = { 0 };

	listen_with(&ear, MAP);
	listen_with(&other, UNMAP);
	aim(&ear, buf, PAGE);
	aim(&other, buf, PAGE);
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, MAP_FIXED), 0);
	assert_int_equal(heard(&ear), MAP);
	assert_int_equal(heard(&other), UNMAP);

	assert_int_equal(regcache_monitor_unlisten(other.listener), 0);
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, buf, PAGE, MAP_FIXED), 0);
	assert_int_equal(heard(&ear), MAP);
	assert_int_equal(heard(&other), 0);
	assert_int_equal(regcache_monitor_close(monitor), -EBUSY);
	assert_int_equal(regcache_monitor_unlisten(ear.listener), 0);
	assert_int_equal(regcache_monitor_close(monitor), 0);
}

static atomic_bool over, forbidden;
static atomic_ulong calls;

static void linger(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	(void)arg;
	(void)event;
	(void)addr;
	(void)len;
	calls++;
	sched_yield();
	if (forbidden)
		abort();
}

static void *change_pages(void *buf)
{
	while (!over) {
		regcache_monitor_watch(monitor, (uintptr_t)buf, PAGE, 0);
		replace_pages(buf, PAGE);
	}
	return NULL;
}

static void no_call_is_running_once_unlisten_returns(void)
{
	pthread_t changer;

	assert_int_equal(regcache_monitor_open(NULL, &monitor), 0);
	changer = start_thread(change_pages, map_quiet(PAGE));
	for (unsigned long round = 0; keep_going(round, 20); round++) {
		struct regcache_listener *listener;
		unsigned long before = calls;

		forbidden = false;
		assert_int_equal(regcache_monitor_listen(monitor, UNMAP, linger, NULL, &listener),
				 0);
		while (calls == before)
			sched_yield();
		assert_int_equal(regcache_monitor_unlisten(listener), 0);
		forbidden = true;
		sched_yield();
	}
	over = true;
	pthread_join(changer, NULL);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(mapping_calls_are_heard, UNDER_PATCHES),
		SCENARIO(segments_and_the_break_are_heard, UNDER_PATCHES),
		SCENARIO(a_free_inside_libc_is_heard, UNDER_ALL),
		SCENARIO(an_unhooked_unmap_of_a_watched_range_is_heard_by_the_next_sync,
			 UNDER_EVENTS),
		SCENARIO(shared_memory_is_watched_only_on_request, UNDER_ALL),
		SCENARIO(each_listener_hears_its_own_events_until_it_leaves, UNDER_PATCHES),
		SCENARIO(no_call_is_running_once_unlisten_returns, UNDER_ALL),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
