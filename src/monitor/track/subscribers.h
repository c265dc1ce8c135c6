/* SPDX-License-Identifier: BSD-2-Clause */
/* Who gets a monitor's events. The lists are read inside hooks, so readers never wait. */
#pragma once

#include "base/base.h"

/* What a cache is told. Each stops hits on the range; they differ in the keys that they end. */
enum {
	RGC_EVENT_MAYBE = 1 << 8,   /* a precaution, which ends none */
	RGC_EVENT_CHANGED = 1 << 9, /* the pages have gone from under every region there */
	RGC_EVENT_LATE = 1 << 10,   /* the same, but the address may be in use again already */
};

struct rgc_subscriber {
	struct rgc_subscriber *_Atomic next;
	uint32_t events; /* a cache's RGC_EVENT_*, or a listener's REGCACHE_EVENT_* */
	void (*notify)(void *arg, uint32_t event, uintptr_t addr, size_t len);
	/* A cache's: rgc_range_narrow() by all that it uses. False if it cannot tell just now. */
	bool (*narrow)(void *arg, uintptr_t addr, struct rgc_range *range);
	void *arg;
};

struct rgc_subscriber_list {
	struct rgc_subscriber *_Atomic first;
};

struct rgc_subscribers {
	struct rgc_subscriber_list caches;    /* are told of what may be watched */
	struct rgc_subscriber_list listeners; /* are told of everything */
	atomic_bool has_own_watches;	      /* by regcache_monitor_watch() */
};

int rgc_subscribers_init(void);

void rgc_subscriber_add(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber);
/* Returns once no thread is using `subscriber`. */
void rgc_subscriber_remove(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber);
void rgc_subscribers_notify(struct rgc_subscriber_list *list, uint32_t event,
			    struct rgc_range range);
/* Cuts the range down to the pages round `addr` that no cache uses. False if there are none. */
bool rgc_subscribers_narrow(struct rgc_subscriber_list *caches, uintptr_t addr,
			    struct rgc_range *range);

/* A reader's section. rgc_readers_wait() returns once those entered before it have been left. */
uint32_t rgc_reader_enter(void);
void rgc_reader_leave(uint32_t phase);
void rgc_readers_wait(void);
