/* SPDX-License-Identifier: BSD-2-Clause */
/* Who hears a monitor's events. The lists are read inside hooks, so readers never wait. */
#ifndef RGC_AUDIENCE_H
#define RGC_AUDIENCE_H

#include "base/base.h"

struct rgc_hearer {
	struct rgc_hearer *_Atomic next;
	uint32_t events; /* REGCACHE_EVENT_* */
	void (*notify)(void *arg, uint32_t event, uintptr_t addr, size_t len);
	void *arg;
};

struct rgc_hearers {
	struct rgc_hearer *_Atomic first;
};

struct rgc_audience {
	struct rgc_hearers caches;    /* hear of what may be watched */
	struct rgc_hearers listeners; /* hear of everything */
};

int rgc_audience_init(void);

void rgc_hearers_add(struct rgc_hearers *hearers, struct rgc_hearer *hearer);
/* Returns once no thread is using `hearer`. */
void rgc_hearers_remove(struct rgc_hearers *hearers, struct rgc_hearer *hearer);
void rgc_hearers_tell(struct rgc_hearers *hearers, uint32_t event, struct rgc_range range);

/* A reader's section. rgc_readers_wait() returns once those entered before it have been left. */
uint32_t rgc_reader_enter(void);
void rgc_reader_leave(uint32_t phase);
void rgc_readers_wait(void);

#endif
