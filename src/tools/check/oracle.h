/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An oracle is a backend that really holds pages, and that can show the bytes in them as a NIC
 * would send them. A registration is stale when those differ from the bytes at its address.
 */
#ifndef RGC_CHECK_ORACLE_H
#define RGC_CHECK_ORACLE_H

#include <regcache.h>

struct rgc_oracle {
	/* Closing it, or the cache that owns it, does not free the oracle. */
	struct regcache_backend backend;
	/* The word that the region's pages hold for `addr`. Any thread may call it. */
	int (*peek)(struct rgc_oracle *oracle, const struct regcache_region *region, uintptr_t addr,
		    uint64_t *word);
	void (*free)(struct rgc_oracle *oracle);
};

/* io_uring's registered buffers, which are pinned as a NIC's are. -ENOSYS: built without it. */
int rgc_oracle_uring(unsigned slots, struct rgc_oracle **oracle);

/*
 * Pages spliced into a pipe, at most 16 a region. They are referenced but not pinned, so the two
 * differ once a page is shared copy-on-write or swapped out. Write to each page before its get.
 */
int rgc_oracle_pipe(struct rgc_oracle **oracle);

/* Writes a word that depends on `stamp` at the start of each page of a page-aligned buffer. */
void rgc_stamp(void *buf, size_t len, uint64_t stamp);
/* 1 if the region shows that stamp in each of the buffer's pages, 0 if not, or a negative errno. */
int rgc_shows_stamp(struct rgc_oracle *oracle, const struct regcache_region *region,
		    const void *buf, size_t len, uint64_t stamp);

#endif
