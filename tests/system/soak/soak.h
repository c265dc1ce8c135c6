/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One random program runs in two processes. The plain one has no cache and no hooks. It goes first,
 * and leaves its results in a journal. The cached one must get the same.
 *
 * So that they are the same although threads run at once, each thread changes only its own pages,
 * and what it draws from `random` never depends on timing or on whether there is a cache.
 */
#ifndef SOAK_H
#define SOAK_H

#include <semaphore.h>

#include "observe.h"
#include "pins.h"
#include "scenario.h"

#define WORKERS 4
#define MOST_STEPS 1500
#define JOURNAL_ENTRIES (16 * MOST_STEPS)
#define ZONE_PAGES 32
#define MOST_PAGES 8 /* in a buffer */
#define HOLDS 8
#define BLOCKS 256
#define FILE_MAPPINGS 3
#define TAGGED_KIND 128 /* of memory: ordinary pages, which only the program reports on */
/* With what is held besides, this stays under the usual RLIMIT_MEMLOCK of 8 MiB. */
#define KEPT_PAGES 768

/* For what the library promises within a second. A busy machine must not come near it. */
#define PATIENCE_SECONDS 30

#define RW (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define UNMAPPED (-1)
#define PATCHES (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_RELOC)

enum side {
	PLAIN,
	CACHED,
	SIDES
};

enum anchor {
	IN_POOL,
	IN_BSS,
	ON_STACK,
	ON_HEAP,
	ANCHORS
};

enum check {
	CHECK_SETUP,
	CHECK_PINS,
	CHECK_RESULTS,
	CHECK_KEYS,
	CHECK_RECOVERY,
	CHECK_CALLBACKS
};

enum tally {
	STEPS,
	RESULTS,
	PINS,
	VALID_KEYS,
	ENDED_KEYS,
	SIGNALS,
	JUMPS,
	FORKS,
	TRUSTED,
	FOUND,
	PIECES,
	ON_WORKERS,
	EXPIRED,
	DESTROYED,
	TALLIES
};

struct options {
	double seconds;
	uint64_t seed;
	unsigned long first_round;
	unsigned long trace; /* how many of a thread's last calls a failure shows */
	const char *without; /* operations to leave out, between commas */
};

struct journal_entry {
	long result;
	unsigned step;
	char text[84];
};

/* What the plain process did in one round, and what it had afterwards. */
struct journal {
	struct journal_entry entries[WORKERS][JOURNAL_ENTRIES];
	size_t vmas, arenas;
	long anonymous_kib;
};

/* Where a thread is. Its forked child carries on from here, and the driver reads it on a hang. */
struct position {
	const char *operation;
	unsigned step, entries;
	unsigned long tallies[TALLIES];
} __attribute__((aligned(128)));

/* Shared by all processes. */
struct board {
	struct {
		sem_t go, done;
		unsigned long round;
		bool stop;
		struct position positions[WORKERS];
	} sides[SIDES];
	uint32_t mechanisms; /* the cache's, which decide what the program may do */
	sem_t ring;	     /* forked children share the oracle's ring, but not its lock */
	atomic_bool failed, reported;
	struct journal journals[2];
};

enum zone_kind {
	ZONE_HOOKED, /* mapped and protected through libc, so that any mremap() can be compared */
	ZONE_RAW,    /* changed by any route */
	ZONE_SHARED, /* the same, and page by page between the other threads' */
	ZONE_POOL,   /* also between theirs, in a mapping that lasts for the whole run */
	ZONES
};

/* Some of a thread's pages, and the model of them. */
struct zone {
	enum zone_kind kind;
	char *base;
	unsigned pages, stride;
	int prot[ZONE_PAGES]; /* or UNMAPPED */
};

struct range {
	struct zone *zone;
	unsigned first, count;
};

/* What has become of a held region's pages, in rising order of what must follow from it. */
enum fate {
	INTACT,	       /* its key is valid, and it has the buffer's pages */
	MAYBE_CHANGED, /* nothing */
	CHANGED,       /* it is not kept */
	ENDED,	       /* its key is refused */
};

struct hold {
	char *buf; /* NULL: not in use */
	size_t len;
	const struct regcache_region *region; /* NULL in the plain process */
	enum fate fate;
	bool must_end;	   /* if the call that is under way changes its pages */
	bool before_close; /* of the library's descriptors */
};

struct block {
	char *buf;
	size_t len;
};

struct file_mapping {
	char *start;
	long offset;
	bool vouched; /* by REGCACHE_GET_KEEP, since it was mapped */
};

struct worker {
	unsigned id;
	struct position *at;
	uint64_t random;
	uint64_t timing; /* a second stream, for whatever no result depends on */
	uint64_t stamp;
	struct zone zones[ZONES];
	struct hold holds[HOLDS];
	struct hold anchors[ANCHORS]; /* held for the whole run, and never changed */
	struct block blocks[BLOCKS];
	unsigned block_count;
	struct file_mapping files[FILE_MAPPINGS];
	const struct regcache_region *pieces[MOST_PAGES]; /* held in the second cache */
	size_t piece_count;
	char *_Atomic changing; /* its page among the others' that it changed last */
};

/* One process's state. */
struct soak {
	struct options options;
	struct board *board;
	char *base; /* of the addresses that the program chooses */
	size_t page;
	enum side side;
	struct pinned pins;	 /* NULLs in the plain process */
	struct regcache *second; /* if this round has one */
	struct regcache_monitor *tagged;
	unsigned long round;
	bool raw; /* this round has calls by inline assembly */
	bool forked;
	pthread_barrier_t barrier;
	struct worker workers[WORKERS];
};

extern struct soak soak;
/* NULL on the library's threads */
extern _Thread_local struct worker *this_worker;

static inline unsigned below(uint64_t *stream, size_t limit)
{
	return (unsigned)((next_random(stream) >> 32) * limit >> 32);
}

static inline unsigned draw(struct worker *w, size_t limit)
{
	return below(&w->random, limit);
}

static inline bool one_in(struct worker *w, unsigned times)
{
	return draw(w, times) == 0;
}

static inline bool monitor_has(uint32_t mechanisms)
{
	return soak.board->mechanisms & mechanisms;
}

static inline struct journal *journal(void)
{
	return &soak.board->journals[soak.round % COUNT(soak.board->journals)];
}

/* journal.c: check 2, and the report of any failure */
#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
PRINTF(3) void record(struct worker *w, long result, const char *format, ...);
PRINTF(3) _Noreturn void fail_check(struct worker *w, enum check check, const char *format, ...);
void print_position(enum side side, unsigned thread);
/* For messages: "hooked+3", or an address. */
struct name {
	char text[32];
};
struct name name_of(const void *addr);

/* zones.c: the layout of the address space, and random parts of it */
void map_pool(void);
void reset_zones(void);
void unmap_zones(void);
char *spare_page(const struct worker *w, unsigned index);
char *handler_page(const struct worker *w);
/* A mapping with no neighbour. */
char *lone_page(const struct worker *w);
char *huge_pages(void);
char *file_pages(void);
const struct zone *zone_at(const struct worker *w, const void *addr, unsigned *index);
char *start_of(struct range range);
size_t len_of(struct range range);
struct range page_of(struct range range, unsigned index);
struct zone *pick_zone(struct worker *w, enum zone_kind last);
struct range pick_range(struct worker *w, struct zone *zone);
struct range pick_part(struct worker *w, struct range range);
/* These give a count of 0 if there is no such page. */
struct range pick_mapped(struct worker *w, struct zone *zone);
struct range pick_writable(struct worker *w, struct zone *zone);
bool is_mapped(void *page);

/* calls.c: system calls, each recorded and applied to the model */
enum rgc_route any_route(struct worker *w);
enum rgc_route hooked_route(struct worker *w);
/* For a call that makes, joins or splits VMAs. */
enum rgc_route route_for(struct worker *w, const struct zone *zone);
const char *route_name(enum rgc_route route);
long call_mmap(struct worker *w, struct range range, int prot, int flags);
void call_munmap(struct worker *w, struct range range);
void call_mprotect(struct worker *w, struct range range, int prot);
long call_madvise(struct worker *w, enum rgc_route route, struct range range, int advice);
void call_mremap(struct worker *w, struct range from, struct range to, int flags);
void note_range(struct worker *w, struct range range, enum fate fate);

/* cache.c: the cache, and check 1 */
void open_soak_cache(void);
size_t pinned_bytes(void);
const struct regcache_region *get_buffer(struct worker *w, void *buf, size_t len, uint32_t access);
/* For local write. */
struct regcache_request request_for(void *buf, size_t len, uint32_t flags);
const struct regcache_region *get_requested(struct worker *w, struct regcache_request req);
/* Writes to each page. */
void fill_buffer(struct worker *w, char *buf, size_t len);
bool shows_buffer(struct worker *w, const struct regcache_region *region, char *buf, size_t len);
void check_pin(struct worker *w, const struct regcache_region *region, char *buf, size_t len);
/* Gets the buffer and checks its pin. The plain process only touches it, and gets NULL. */
const struct regcache_region *get_and_check(struct worker *w, char *buf, size_t len);
void send_buffer(struct worker *w, char *buf, size_t len);
void lock_ring(void);
void unlock_ring(void);

/* holds.c: check 3 */
void take_hold(struct worker *w, struct hold *hold, char *buf, size_t len);
struct hold *hold_buffer(struct worker *w, char *buf, size_t len);
void release(struct hold *hold);
/* Sends or holds some of the range, if that is writable. */
void use_range(struct worker *w, struct range range);
void before_call(struct worker *w, enum rgc_route route, const void *addr, size_t len);
void note_change(struct worker *w, const void *addr, size_t len, enum fate fate);
void check_key(struct worker *w, const struct hold *hold);
void check_hold(struct worker *w, const struct hold *hold);
void check_keys(struct worker *w);

/* recovery.c: check 4 */
void note_host_descriptors(void);
void close_library_descriptors(void);
void replace_library_descriptors(void);
void check_hits(void);
/* Waits for `excess` to come down to what is allowed. */
void check_bound(const char *what, long (*excess)(void), long allowed);
void check_bounds(void);
void check_close(void);

/* program.c: which operations a round has */
bool are_operations(const char *list);
bool is_left_out(const char *name);
/* Also opens the caches that last for the round. */
void plan_round(void);
void run_storm(struct worker *w);
void run_child_steps(struct worker *w);

/* process.c */
_Noreturn void run_process(enum side side);

#endif
