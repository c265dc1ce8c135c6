/* SPDX-License-Identifier: BSD-2-Clause */
/* Caches whose every answer can be checked through a real pin. */
#ifndef PINS_H
#define PINS_H

#include "check/oracle.h"
#include "support.h"

struct pinned {
	struct rgc_oracle *oracle;
	struct regcache *cache;
};

/* On io_uring; it skips where that is denied. `config` may be NULL, and needs no `size`. */
struct rgc_oracle *open_oracle(unsigned slots);
struct pinned open_pinned(const struct regcache_config *config);
void close_pinned(struct pinned pins);
struct regcache *open_cache(struct regcache_backend backend, const struct regcache_config *config);

/* A get that must succeed. */
const struct regcache_region *must_get(struct regcache *cache, const void *addr, size_t len,
				       uint32_t access);

/* These take page-aligned buffers, and write to the first word of each page. */

/* Whether the held region has the pages that are at the buffer now. */
bool holds_current_pages(struct pinned pins, const struct regcache_region *region, void *buf,
			 size_t len);
/* Gets the buffer, sends it and puts it. False if the bytes that were sent are not the buffer's. */
bool transfer(struct pinned pins, void *buf, size_t len);
/* Whether, after one transfer, the next is a hit. Asserts that both are right. */
bool is_kept(struct pinned pins, void *buf, size_t len);
/* Uses the buffer until it is kept, which a fallback may put off. Prints how long that took. */
void await_kept(struct pinned pins, void *buf, size_t len);
/* Keeps the buffer, replaces its pages by munmap() and an unhooked mmap(), and transfers it. */
void assert_sees_unmap(struct pinned pins, void *buf, size_t len);

/* Private anonymous pages, far from any other mapping. */
char *map_quiet(size_t len);
/* New pages for the buffer, by libc's munmap() and a mmap() that no hook can see. */
void replace_pages(void *buf, size_t len);

#endif
