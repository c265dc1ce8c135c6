/* SPDX-License-Identifier: BSD-2-Clause */
/* A cache over made-up addresses: the manual monitor, a counting backend and a log to read. */
#ifndef RIG_H
#define RIG_H

#include <errno.h>
#include <regcache/monitor.h>

#include "support.h"

#define PAGE page_size()

struct rig {
	struct counter counter;
	struct regcache_backend backend;
	struct regcache_config config;
	struct regcache *cache;
	char log[4096];
};

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

int rig_set_up(void **state);
/* Closes the cache, and checks that each registration was undone once. */
int rig_tear_down(void **state);

/* Opens the cache with the backend and the configuration as the test has left them. */
struct regcache *rig_open(struct rig *rig);
void rig_close(struct rig *rig);
/* Checks that the log has this text, and empties it. */
void rig_assert_logged(struct rig *rig, const char *text);

/* Buffers of up to 64 pages, which share none. */
char *buffer(size_t number);
const struct regcache_region *get(struct regcache *cache, const void *addr, size_t len,
				  uint32_t access);
/* A get and a put of one page. True if it was a hit. */
bool hits(struct rig *rig, size_t number);

#endif
