/* SPDX-License-Identifier: BSD-2-Clause */
/* The cache on io_uring's pins, and the check that a pin has the buffer's present pages. */
#include <errno.h>
#include <string.h>

#include "soak.h"

#define SLOTS 2048

/* Relaxed, and paired with nothing: ordering here would hide the library's races. */
static atomic_size_t pinned;

static int count_and_pin(void *ctx, const struct regcache_request *req,
			 struct regcache_region *region)
{
	int err = soak.pins.oracle->backend.reg(ctx, req, region);

	if (!err)
		atomic_fetch_add_explicit(&pinned, region->len, memory_order_relaxed);
	return err;
}

static int count_and_unpin(void *ctx, struct regcache_region *region)
{
	atomic_fetch_sub_explicit(&pinned, region->len, memory_order_relaxed);
	return soak.pins.oracle->backend.dereg(ctx, region);
}

size_t pinned_bytes(void)
{
	return pinned;
}

void open_soak_cache(void)
{
	struct regcache_config config = { .max_bytes = KEPT_PAGES * soak.page };
	struct regcache_backend backend;

	soak.pins.oracle = open_oracle(SLOTS);
	backend = soak.pins.oracle->backend;
	backend.reg = count_and_pin;
	backend.dereg = count_and_unpin;
	note_host_descriptors();
	soak.pins.cache = open_cache(backend, &config);
	assert_int_equal(regcache_monitor_open("manual", &soak.tagged), 0);
	assert_int_equal(regcache_monitor_attach(soak.pins.cache, TAGGED_KIND, soak.tagged), 0);
}

void lock_ring(void)
{
	while (sem_wait(&soak.board->ring))
		assert_int_equal(errno, EINTR);
}

void unlock_ring(void)
{
	sem_post(&soak.board->ring);
}

const struct regcache_region *get_buffer(struct worker *w, void *buf, size_t len, uint32_t access)
{
	const struct regcache_region *region;
	int err = regcache_get(soak.pins.cache, buf, len, access, &region);

	if (err)
		fail_check(w, CHECK_PINS, "a get of %zu bytes at %s gave \"%s\"", len,
			   name_of(buf).text, strerror(-err));
	return region;
}

struct regcache_request request_for(void *buf, size_t len, uint32_t flags)
{
	return (struct regcache_request){
		.size = sizeof(struct regcache_request),
		.addr = (uintptr_t)buf,
		.len = len,
		.access = REGCACHE_LOCAL_WRITE,
		.flags = flags,
	};
}

const struct regcache_region *get_requested(struct worker *w, struct regcache_request req)
{
	const struct regcache_region *region;
	int err = regcache_get_ex(soak.pins.cache, &req, &region);

	if (err)
		fail_check(w, CHECK_PINS, "a get of %zu bytes at %s with flags %#x gave \"%s\"",
			   req.len, name_of((void *)req.addr).text, req.flags, strerror(-err));
	return region;
}

/* A heap block shares its outer pages, so the first word is the buffer's and not the page's. */
static char *next_word(char *word)
{
	return word + soak.page - (uintptr_t)word % soak.page;
}

void fill_buffer(struct worker *w, char *buf, size_t len)
{
	for (char *word = buf; word < buf + len; word = next_word(word))
		*(volatile uint64_t *)word = ++w->stamp * WORKERS + w->id;
}

bool shows_buffer(struct worker *w, const struct regcache_region *region, char *buf, size_t len)
{
	struct rgc_oracle *oracle = soak.pins.oracle;
	uint64_t stamps = w->stamp;
	bool same = true;

	fill_buffer(w, buf, len);
	lock_ring();
	for (char *word = buf; word < buf + len; word = next_word(word)) {
		uint64_t shown;
		int err = oracle->peek(oracle, region, (uintptr_t)word, &shown);

		if (err)
			fail_check(w, CHECK_PINS, "sending %s gave \"%s\"", name_of(word).text,
				   strerror(-err));
		same &= shown == ++stamps * WORKERS + w->id;
	}
	unlock_ring();
	w->at->tallies[PINS]++;
	return same;
}

void check_pin(struct worker *w, const struct regcache_region *region, char *buf, size_t len)
{
	if (!shows_buffer(w, region, buf, len))
		fail_check(w, CHECK_PINS, "the region for %zu bytes at %s has other pages", len,
			   name_of(buf).text);
}

const struct regcache_region *get_and_check(struct worker *w, char *buf, size_t len)
{
	uint32_t access = REGCACHE_LOCAL_WRITE | (one_in(w, 8) ? REGCACHE_REMOTE_WRITE : 0);
	/* Otherwise the pin is the first touch, which comes after the watch. */
	bool filled = !one_in(w, 4);
	const struct regcache_region *region;

	/* The first touch decides which VMAs can merge, so the plain process makes it too. */
	if (filled || soak.side == PLAIN)
		fill_buffer(w, buf, len);
	record(w, 0, "%s(%s, %zu)", filled ? "fill and get" : "get", name_of(buf).text,
	       (len + soak.page - 1) / soak.page);
	if (soak.side == PLAIN)
		return NULL;
	region = get_buffer(w, buf, len, access);
	check_pin(w, region, buf, len);
	return region;
}

void send_buffer(struct worker *w, char *buf, size_t len)
{
	const struct regcache_region *region = get_and_check(w, buf, len);

	if (region)
		regcache_put(soak.pins.cache, region);
}
