/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that the program chooses, and who owns them. */
#include <errno.h>

#include "soak.h"

#define SHARED_PAGES 8

/* Each area has this much room, so that no two are neighbours. */
#define AREA_SPACING (32 * MIB)

enum area {
	AREA_POOL,
	AREA_SHARED,
	AREA_HANDLERS,
	AREA_LONE,
	AREA_HUGE,
	AREA_FILES,
	AREA_OWN
};

static char *area(unsigned index)
{
	return soak.base + index * AREA_SPACING;
}

static void must_map(char *addr, size_t pages)
{
	assert_int_equal(rgc_map_at(RGC_VIA_LIBC, addr, pages * soak.page, RGC_MAP_FIXED_NOREPLACE),
			 0);
}

static void reset_zone(struct worker *w, enum zone_kind kind, char *base, unsigned pages,
		       unsigned stride)
{
	w->zones[kind] = (struct zone){ kind, base, pages, stride, { 0 } };
	for (unsigned i = 0; i < pages; i++)
		w->zones[kind].prot[i] = stride == 1 ? UNMAPPED : RW;
}

/* Every other page is spare, so that watching less than the whole VMA would show as many VMAs. */
void map_pool(void)
{
	must_map(area(AREA_POOL), 2 * WORKERS * ZONE_PAGES);
}

char *spare_page(const struct worker *w, unsigned index)
{
	return area(AREA_POOL) + (2 * (index * WORKERS + w->id) + 1) * soak.page;
}

char *handler_page(const struct worker *w)
{
	return area(AREA_HANDLERS) + w->id * soak.page;
}

char *lone_page(const struct worker *w)
{
	return area(AREA_LONE) + 4 * soak.page * w->id;
}

char *huge_pages(void)
{
	return area(AREA_HUGE);
}

char *file_pages(void)
{
	return area(AREA_FILES);
}

/* Each round starts afresh, so that its calls are all that it takes to repeat a result. */
void reset_zones(void)
{
	must_map(area(AREA_SHARED), WORKERS * SHARED_PAGES);
	must_map(area(AREA_HANDLERS), WORKERS);
	for (unsigned i = 0; i < WORKERS; i++) {
		struct worker *w = &soak.workers[i];

		must_map(lone_page(w), 1);
		reset_zone(w, ZONE_HOOKED, area(AREA_OWN + 2 * i), ZONE_PAGES, 1);
		reset_zone(w, ZONE_RAW, area(AREA_OWN + 2 * i + 1), ZONE_PAGES, 1);
		reset_zone(w, ZONE_SHARED, area(AREA_SHARED) + i * soak.page, SHARED_PAGES,
			   WORKERS);
		reset_zone(w, ZONE_POOL, area(AREA_POOL) + 2 * i * soak.page, ZONE_PAGES,
			   2 * WORKERS);
		w->changing = w->zones[ZONE_POOL].base;
	}
}

void unmap_zones(void)
{
	for (unsigned i = AREA_SHARED; i < AREA_OWN + 2 * WORKERS; i++)
		assert_int_equal(munmap(area(i), WORKERS * ZONE_PAGES * soak.page), 0);
}

const struct zone *zone_at(const struct worker *w, const void *addr, unsigned *index)
{
	for (const struct zone *zone = w->zones; zone < w->zones + ZONES; zone++) {
		size_t page = ((uintptr_t)addr - (uintptr_t)zone->base) / soak.page;

		if (page < (size_t)zone->pages * zone->stride && page % zone->stride == 0) {
			*index = (unsigned)(page / zone->stride);
			return zone;
		}
	}
	return NULL;
}

char *start_of(struct range range)
{
	return range.zone->base + soak.page * range.first * range.zone->stride;
}

size_t len_of(struct range range)
{
	return range.count * soak.page;
}

struct range page_of(struct range range, unsigned index)
{
	return (struct range){ range.zone, range.first + index, 1 };
}

struct zone *pick_zone(struct worker *w, enum zone_kind last)
{
	return &w->zones[draw(w, last + 1)];
}

static struct range pick_from(struct worker *w, struct zone *zone, unsigned first, unsigned end)
{
	unsigned most = zone->stride > 1 ? 1 : MOST_PAGES;

	return (struct range){ zone, first, 1 + draw(w, end - first < most ? end - first : most) };
}

struct range pick_part(struct worker *w, struct range range)
{
	return pick_from(w, range.zone, range.first + draw(w, range.count),
			 range.first + range.count);
}

struct range pick_range(struct worker *w, struct zone *zone)
{
	return pick_part(w, (struct range){ zone, 0, zone->pages });
}

static bool allows(const struct zone *zone, unsigned index, int prot)
{
	return zone->prot[index] != UNMAPPED && (zone->prot[index] & prot) == prot;
}

static struct range pick_allowing(struct worker *w, struct zone *zone, int prot)
{
	unsigned from = draw(w, zone->pages);

	for (unsigned i = 0; i < zone->pages; i++) {
		unsigned first = (from + i) % zone->pages, end = first;

		while (end < zone->pages && allows(zone, end, prot))
			end++;
		if (end > first)
			return pick_from(w, zone, first, end);
	}
	return (struct range){ zone, 0, 0 };
}

struct range pick_mapped(struct worker *w, struct zone *zone)
{
	return pick_allowing(w, zone, PROT_NONE);
}

struct range pick_writable(struct worker *w, struct zone *zone)
{
	return pick_allowing(w, zone, RW);
}

bool is_mapped(void *page)
{
	unsigned char resident;

	return mincore(page, soak.page, &resident) == 0 || errno != ENOMEM;
}
