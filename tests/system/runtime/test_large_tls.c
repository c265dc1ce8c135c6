/* SPDX-License-Identifier: BSD-2-Clause */
/* glibc takes a thread's local storage out of its stack, and Fortran's can be large. */
#include "faults.h"

static _Thread_local volatile char storage[1000 * KIB];
static atomic_int calls;

static void use_much_stack(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	volatile char frame[256 * KIB];

	(void)arg, (void)event, (void)addr, (void)len;
	for (size_t at = sizeof(frame); at; at -= KIB)
		frame[at - 1] = storage[at];
	calls++;
}

static void our_thread_has_room_beside_the_hosts_local_storage(void)
{
	struct pinned pins = open_pinned(NULL);
	struct regcache_listener *listener;
	char *buf = map_quiet(PAGE);

	assert_int_equal(regcache_monitor_listen(regcache_monitor_of(pins.cache),
						 REGCACHE_EVENT_UNMAP, use_much_stack, NULL,
						 &listener),
			 0);
	assert_still_watched(pins, buf, PAGE);
	assert_true(calls > 0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(our_thread_has_room_beside_the_hosts_local_storage, UNDER_UFFD),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
