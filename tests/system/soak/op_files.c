/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared mappings of a memfd. Each thread has a few side by side, which the kernel may join into
 * one VMA. It vouches for some with REGCACHE_GET_KEEP, and punches holes in the others unannounced.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "operations.h"

#define PAGES_PER_MAPPING 2
#define PAGES_PER_THREAD (FILE_MAPPINGS * PAGES_PER_MAPPING)

static int file;

/* Under kdreg2 only the hooks tell one mapping of a file from the next. */
static enum rgc_route file_route(struct worker *w)
{
	return monitor_has(REGCACHE_MECHANISM_KDREG2) ? hooked_route(w) : any_route(w);
}

void create_file(void)
{
	file = memfd_create("soak", 0);
	assert_int_equal(ftruncate(file, (off_t)(2 * WORKERS * PAGES_PER_THREAD * soak.page)), 0);
}

static size_t mapping_len(void)
{
	return PAGES_PER_MAPPING * soak.page;
}

static long map_file(struct worker *w, enum rgc_route route, unsigned which, unsigned half)
{
	struct file_mapping *mapping = &w->files[which];
	size_t place = w->id * FILE_MAPPINGS + which;
	long ret;

	*mapping = (struct file_mapping){
		.start = file_pages() + place * mapping_len(),
		.offset = (long)((half * WORKERS * FILE_MAPPINGS + place) * mapping_len()),
	};
	ret = rgc_call(route, SYS_mmap, (long)mapping->start, (long)mapping_len(), RW,
		       MAP_SHARED | MAP_FIXED, file, mapping->offset);
	return ret < 0 ? ret : ret - (long)mapping->start;
}

void map_files(struct worker *w)
{
	for (unsigned i = 0; i < FILE_MAPPINGS; i++)
		assert_int_equal(map_file(w, RGC_VIA_LIBC, i, 0), 0);
}

/* Half the time it has the same pages as before, and the trust must end even so. */
static void map_again(struct worker *w, unsigned which)
{
	enum rgc_route route = file_route(w);

	if (one_in(w, 2))
		record(w, rgc_unmap_via(route, w->files[which].start, mapping_len()),
		       "%s munmap(file %u)", route_name(route), which);
	route = file_route(w);
	record(w, map_file(w, route, which, draw(w, 2)), "%s mmap(file %u)", route_name(route),
	       which);
}

static void vouch(struct worker *w, unsigned which)
{
	struct file_mapping *mapping = &w->files[which];
	const struct regcache_region *region;

	record(w, 0, "get and keep(file %u)", which);
	mapping->vouched = true;
	if (soak.side == PLAIN)
		return;
	region = get_requested(w, request_for(mapping->start, mapping_len(), REGCACHE_GET_KEEP));
	check_pin(w, region, mapping->start, mapping_len());
	regcache_put(soak.pins.cache, region);
}

static void punch(struct worker *w, unsigned which)
{
	const struct file_mapping *mapping = &w->files[which];
	int ret = fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, mapping->offset,
			    (off_t)mapping_len());

	record(w, ret ? -errno : 0, "punch a hole(file %u)", which);
	if (mapping->vouched && soak.side == CACHED)
		regcache_invalidate(soak.pins.cache, 0, (uintptr_t)mapping->start, mapping_len());
}

static void send_from(struct worker *w, struct regcache *cache, char *buf, size_t len, bool trusted)
{
	const struct regcache_region *region;

	assert_int_equal(regcache_get(cache, buf, len, REGCACHE_LOCAL_WRITE, &region), 0);
	check_pin(w, region, buf, len);
	if (!regcache_check(cache, region)) {
		if (!trusted)
			fail_check(w, CHECK_PINS,
				   "the %s cache keeps shared pages on nobody's word",
				   cache == soak.pins.cache ? "first" : "second");
		w->at->tallies[TRUSTED]++;
	}
	regcache_put(cache, region);
}

/* Two pages of one mapping, or one each of two. */
static void send_plainly(struct worker *w, unsigned which)
{
	const struct file_mapping *mapping = &w->files[which];
	bool spans = one_in(w, 3) && which + 1 < FILE_MAPPINGS, second = one_in(w, 4);
	char *buf = mapping->start + (spans ? soak.page : 0);

	record(w, 0, "get(file %u%s)", which, spans ? " and the next" : "");
	if (soak.side == PLAIN)
		return;
	send_from(w, soak.pins.cache, buf, mapping_len(),
		  mapping->vouched && mapping[spans].vouched);
	if (second && soak.second)
		send_from(w, soak.second, buf, mapping_len(), false);
}

void op_files(struct worker *w)
{
	static void (*const steps[])(struct worker *, unsigned) = { map_again, vouch, punch,
								    send_plainly };
	unsigned which = draw(w, FILE_MAPPINGS);

	steps[draw(w, COUNT(steps))](w, which);
	send_plainly(w, which);
}
