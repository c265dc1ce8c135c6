/* SPDX-License-Identifier: BSD-2-Clause */
/* Held regions, and the check that a key ends when its pages change and at no other time. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "soak.h"

void release(struct hold *hold)
{
	if (hold->region)
		regcache_put(soak.pins.cache, hold->region);
	*hold = (struct hold){ 0 };
}

void take_hold(struct worker *w, struct hold *hold, char *buf, size_t len)
{
	release(hold);
	*hold = (struct hold){ .buf = buf, .len = len, .region = get_and_check(w, buf, len) };
}

struct hold *hold_buffer(struct worker *w, char *buf, size_t len)
{
	struct hold *hold = &w->holds[draw(w, HOLDS)];

	check_key(w, hold);
	take_hold(w, hold, buf, len);
	return hold;
}

void use_range(struct worker *w, struct range range)
{
	struct range part = pick_part(w, range);

	for (unsigned i = 0; i < part.count; i++)
		if (part.zone->prot[part.first + i] != RW)
			part.count = i;
	if (!part.count)
		return;
	if (one_in(w, 3))
		hold_buffer(w, start_of(part), len_of(part));
	else
		send_buffer(w, start_of(part), len_of(part));
}

/* A hit may have given more than the buffer, and a change to any of that ends the key. */
static bool overlaps(const struct hold *hold, const void *addr, size_t len)
{
	return hold->region && hold->region->addr < (uintptr_t)addr + len &&
	       (uintptr_t)addr < hold->region->addr + hold->region->len;
}

static bool is_kept_now(const struct hold *hold)
{
	return regcache_check(soak.pins.cache, hold->region) == 0;
}

void before_call(struct worker *w, enum rgc_route route, const void *addr, size_t len)
{
	bool hooked = route != RGC_VIA_ASM && monitor_has(PATCHES);
	bool events = monitor_has(REGCACHE_MECHANISM_UFFD); /* kdreg2's word ends no key */

	for (struct hold *hold = w->holds; hold < w->holds + HOLDS; hold++)
		if (overlaps(hold, addr, len))
			hold->must_end =
				(hooked || (events && !hold->before_close)) && is_kept_now(hold);
}

void note_change(struct worker *w, const void *addr, size_t len, enum fate fate)
{
	for (struct hold *hold = w->holds; hold < w->holds + HOLDS; hold++) {
		enum fate its = fate == ENDED && !hold->must_end ? CHANGED : fate;

		if (overlaps(hold, addr, len) && its > hold->fate)
			hold->fate = its;
	}
}

static int try_key(const struct regcache_region *held)
{
	double deadline = seconds_now() + PATIENCE_SECONDS;
	const struct regcache_region *found;
	int err;

	while ((err = regcache_get_key(soak.pins.cache, held->rkey, held->iova, held->len, 0,
				       &found)) == -EAGAIN &&
	       seconds_now() < deadline)
		usleep(50);
	if (!err)
		regcache_put(soak.pins.cache, found);
	return err;
}

void check_key(struct worker *w, const struct hold *hold)
{
	const struct regcache_region *region = hold->region;
	bool intact = hold->fate == INTACT;
	int err;

	if (!region || hold->fate == MAYBE_CHANGED)
		return;
	if (hold->fate != CHANGED) {
		err = try_key(region);
		if (err != (intact ? 0 : -ENOENT))
			fail_check(w, CHECK_KEYS, "the key of %zu pages at %s gave \"%s\", but %s",
				   region->len / soak.page, name_of((void *)region->addr).text,
				   strerror(-err), intact ? "none has changed" : "one has changed");
		w->at->tallies[intact ? VALID_KEYS : ENDED_KEYS]++;
	}
	if (!intact && is_kept_now(hold))
		fail_check(w, CHECK_PINS, "%zu pages at %s are still kept, but one has changed",
			   region->len / soak.page, name_of((void *)region->addr).text);
}

static bool is_writable(const struct worker *w, const struct hold *hold)
{
	unsigned first;
	const struct zone *zone = zone_at(w, hold->buf, &first);

	for (size_t i = 0; zone && i < hold->len / soak.page; i++)
		if (zone->prot[first + i] != RW)
			return false;
	return true;
}

/* The pages of an intact hold have been touched already, so the plain process need not. */
void check_hold(struct worker *w, const struct hold *hold)
{
	check_key(w, hold);
	if (hold->region && hold->fate == INTACT && is_writable(w, hold))
		check_pin(w, hold->region, hold->buf, hold->len);
}

void check_keys(struct worker *w)
{
	for (unsigned i = 0; i < HOLDS; i++)
		check_key(w, &w->holds[i]);
	for (unsigned i = 0; i < ANCHORS; i++)
		check_key(w, &w->anchors[i]);
}
