/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void keep_message(void *arg, int level, const char *message)
{
	struct rig *rig = arg;
	size_t len = strlen(rig->log);

	snprintf(rig->log + len, sizeof(rig->log) - len, "%d: %s\n", level, message);
}

int rig_set_up(void **state)
{
	struct rig *rig = *state = calloc(1, sizeof(*rig));

	if (!rig)
		return -1;
	rig->backend = counting_backend(&rig->counter);
	rig->config.size = sizeof(rig->config);
	rig->config.log = keep_message;
	rig->config.log_arg = rig;
	return regcache_monitor_open("manual", &rig->config.monitor);
}

int rig_tear_down(void **state)
{
	struct rig *rig = *state;

	rig_close(rig);
	if (rig->config.monitor)
		assert_int_equal(regcache_monitor_close(rig->config.monitor), 0);
	free(rig);
	return 0;
}

struct regcache *rig_open(struct rig *rig)
{
	rig_close(rig);
	assert_int_equal(regcache_open(&rig->backend, &rig->config, &rig->cache), 0);
	return rig->cache;
}

void rig_close(struct rig *rig)
{
	unsigned long closes = rig->counter.closes;

	if (!rig->cache)
		return;
	assert_int_equal(regcache_close(rig->cache), 0);
	rig->cache = NULL;
	assert_int_equal(rig->counter.deregs, rig->counter.regs);
	assert_int_equal(rig->counter.closes, closes + 1);
}

void rig_assert_logged(struct rig *rig, const char *text)
{
	if (!strstr(rig->log, text))
		fail_msg("\"%s\" is not in the log:\n%s", text, rig->log);
	rig->log[0] = '\0';
}

char *buffer(size_t number)
{
	return (char *)(((uintptr_t)1 << 40) + number * 64 * PAGE);
}

const struct regcache_region *get(struct regcache *cache, const void *addr, size_t len,
				  uint32_t access)
{
	const struct regcache_region *region = NULL;

	assert_int_equal(regcache_get(cache, addr, len, access, &region), 0);
	assert_true(region->addr <= (uintptr_t)addr &&
		    (uintptr_t)addr + len <= region->addr + region->len);
	assert_int_equal(region->access & access, access);
	return region;
}

bool hits(struct rig *rig, size_t number)
{
	unsigned long before = rig->counter.regs;

	cycle(rig->cache, buffer(number), PAGE, 0);
	return rig->counter.regs == before;
}
