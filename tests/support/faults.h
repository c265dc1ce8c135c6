/* SPDX-License-Identifier: BSD-2-Clause */
/* What every test of a fault includes. */
#ifndef FAULTS_H
#define FAULTS_H

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "observe.h"
#include "pins.h"
#include "scenario.h"

#define PAGE page_size()
#define CONFIG(...) (&(struct regcache_config){ __VA_ARGS__ })

/* New pages for the buffer, by a route that only the kernel sees if the cache has it watching. */
static inline void replace_stealthily(struct regcache *cache, void *buf, size_t len)
{
	if (live_mechanisms(cache) & REGCACHE_MECHANISM_UFFD)
		assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, len, MAP_FIXED), 0);
	else
		replace_pages(buf, len);
}

static inline void assert_still_watched(struct pinned pins, void *buf, size_t len)
{
	assert_true(is_kept(pins, buf, len));
	replace_stealthily(pins.cache, buf, len);
	assert_true(transfer(pins, buf, len));
}

#endif
