/* SPDX-License-Identifier: BSD-2-Clause */
/* Who gets a monitor's events. The lists are read inside hooks, so readers never wait. */
#pragma once

#include "base/base.h"

struct rgc_subscriber {
	struct rgc_subscriber *_Atomic next;
	uint32_t events; /* REGCACHE_EVENT_* */
	void (*notify)(void *arg, uint32_t event, uintptr_t addr, size_t len);
	void *arg;
};

struct rgc_subscriber_list {
	struct rgc_subscriber *_Atomic first;
};

struct rgc_subscribers {
	struct rgc_subscriber_list caches;    /* are told of what may be watched */
	struct rgc_subscriber_list listeners; /* are told of everything */
};

int rgc_subscribers_init(void);

void rgc_subscriber_add(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber);
/* Returns once no thread is using `subscriber`. */
void rgc_subscriber_remove(struct rgc_subscriber_list *list, struct rgc_subscriber *subscriber);
void rgc_subscribers_notify(struct rgc_subscriber_list *list, uint32_t event,
			    struct rgc_range range);

/* A reader's section. rgc_readers_wait() returns once those entered before it have been left. */
uint32_t rgc_reader_enter(void);
void rgc_reader_leave(uint32_t phase);
void rgc_readers_wait(void);
