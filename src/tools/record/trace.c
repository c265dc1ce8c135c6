// SPDX-License-Identifier: BSD-2-Clause
#include "trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/monitor.h>

#include "file.h"

#define MECHANISMS_WITH_EVENTS                                                                     \
	(REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_UFFD | REGCACHE_MECHANISM_RELOC)

struct rgc_traced {
	struct regcache *_Atomic cache;
	struct regcache_listener *listener;
	atomic_bool inherited; /* it is the parent's to trace */
	bool merges, has_events;
	_Atomic uint64_t unkept, changed; /* its statistics at the last miss */
};

/* No lock, since a page change is recorded inside munmap() and in signal handlers. */
static struct {
	size_t capacity;
	/* Anonymous, since a mapping of the file would raise SIGBUS if the disk filled up. */
	struct rgc_trace_record *_Atomic records;
	atomic_size_t next; /* may pass the capacity */
	size_t written;
	bool full_written;
	atomic_int error;
	struct rgc_traced caches[RGC_TRACE_CACHES];
} trace;

static _Thread_local unsigned regs __attribute__((tls_model("initial-exec")));

void rgc_trace_reset(size_t bytes)
{
	struct rgc_trace_record *parents = atomic_exchange(&trace.records, NULL);

	for (size_t id = 0; id < RGC_TRACE_CACHES; id++)
		if (trace.caches[id].cache)
			trace.caches[id].inherited = true;
	if (parents)
		munmap(parents, trace.capacity * sizeof(*parents));
	trace.next = trace.written = 0;
	trace.full_written = false;
	trace.error = 0;
	trace.capacity = bytes > sizeof(struct rgc_trace_header)
				 ? (bytes - sizeof(struct rgc_trace_header)) / sizeof(*parents)
				 : 0;
}

static bool is_full(void)
{
	return trace.next > trace.capacity;
}

static void append(const struct rgc_traced *traced, struct rgc_trace_record record)
{
	const uint8_t kind = record.kind;
	struct rgc_trace_record *place;
	size_t index;

	if (traced->inherited || is_full() || (index = trace.next++) >= trace.capacity)
		return;
	place = &trace.records[index];
	record.cache = (uint8_t)(traced - trace.caches);
	memcpy(&place->cache, &record.cache, sizeof(record) - sizeof(record.kind));
	/* Pairs with the load in count_whole(). */
	__atomic_store_n(&place->kind, kind, __ATOMIC_RELEASE);
}

static struct rgc_traced *find_any(const struct regcache *cache)
{
	for (size_t id = 0; cache && id < RGC_TRACE_CACHES; id++)
		if (trace.caches[id].cache == cache)
			return &trace.caches[id];
	return NULL;
}

/* NULL if nothing is to be recorded of it. */
static struct rgc_traced *find(const struct regcache *cache)
{
	struct rgc_traced *traced = trace.records && !is_full() ? find_any(cache) : NULL;

	return traced && !traced->inherited ? traced : NULL;
}

void rgc_trace_add(struct regcache *cache, struct rgc_trace_record record)
{
	const struct rgc_traced *traced = find(cache);

	if (traced)
		append(traced, record);
}

void rgc_trace_note_reg(void)
{
	regs++;
}

unsigned rgc_trace_before_get(void)
{
	return regs;
}

/* With several threads, a miss may be given the reason of another that ended just before it. */
static uint8_t explain_miss(struct rgc_traced *traced, struct regcache *cache, uint32_t memory)
{
	struct regcache_stats stats = { .size = sizeof(stats) };
	uint8_t flags = RGC_TRACE_MISSED;
	uint64_t unkept;

	regcache_read_stats(cache, &stats);
	unkept = stats.unwatched + stats.deferred + stats.miss_private;
	if (atomic_exchange(&traced->unkept, unkept) < unkept)
		flags |= RGC_TRACE_UNKEPT;
	if (atomic_exchange(&traced->changed, stats.miss_invalidated) < stats.miss_invalidated &&
	    (memory || !traced->has_events))
		flags |= RGC_TRACE_CHANGED;
	return flags;
}

void rgc_trace_after_get(struct regcache *cache, const struct regcache_request *req,
			 const struct regcache_region *region, unsigned before)
{
	struct rgc_traced *traced = find(cache);
	struct rgc_trace_record record = {
		.kind = RGC_TRACE_GET,
		.access = (uint8_t)req->access,
		.addr = req->addr,
		.len = req->len,
		.region = (uintptr_t)region,
	};

	if (!traced)
		return;
	regcache_region_scope(region, &record.space, &record.memory);
	if (regs != before)
		record.flags = explain_miss(traced, cache, record.memory);
	if (req->flags & REGCACHE_GET_PRIVATE ||
	    (req->flags & REGCACHE_GET_DMABUF && !(req->flags & REGCACHE_GET_KEEP)))
		record.flags |= RGC_TRACE_PRIVATE;
	/* A replay cannot know of huge pages or whole allocations. */
	if (record.flags & RGC_TRACE_MISSED && !traced->merges) {
		record.addr = region->addr;
		record.len = region->len;
	}
	append(traced, record);
}

static void on_page_change(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	(void)event;
	append(arg, (struct rgc_trace_record){
			    .kind = RGC_TRACE_PAGES_CHANGE, .addr = addr, .len = len });
}

static void listen_to(struct rgc_traced *traced, struct regcache *cache)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };
	struct regcache_monitor *monitor = regcache_monitor_of(cache);

	traced->has_events = !regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, on_page_change,
						      traced, &traced->listener) &&
			     !regcache_monitor_query(monitor, &info) &&
			     info.live & MECHANISMS_WITH_EVENTS;
}

void rgc_trace_limits(struct regcache *cache)
{
	struct regcache_limits limits = { .size = sizeof(limits) };

	if (!find(cache) || regcache_read_limits(cache, &limits))
		return;
	rgc_trace_add(cache, (struct rgc_trace_record){ .kind = RGC_TRACE_LIMITS,
							.len = limits.max_bytes,
							.region = limits.max_regions });
	rgc_trace_add(cache, (struct rgc_trace_record){ .kind = RGC_TRACE_LIMITS,
							.memory = 1,
							.len = limits.max_device_bytes,
							.region = limits.max_device_regions });
}

/* At the first open, so that a process which opens no cache maps nothing. */
static bool have_records(void)
{
	const size_t size = trace.capacity * sizeof(struct rgc_trace_record);
	struct rgc_trace_record *fresh, *none = NULL;

	if (trace.records || !size)
		return trace.records;
	fresh = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (fresh == MAP_FAILED)
		trace.error = -errno;
	else if (!atomic_compare_exchange_strong(&trace.records, &none, fresh))
		munmap(fresh, size);
	return trace.records;
}

void rgc_trace_open(unsigned id, struct regcache *cache, const struct regcache_config *config)
{
	struct rgc_traced *traced = &trace.caches[id];

	if (!have_records())
		return;
	traced->inherited = false;
	traced->merges = config->flags & REGCACHE_MERGE;
	traced->unkept = traced->changed = 0;
	append(traced, (struct rgc_trace_record){ .kind = RGC_TRACE_OPEN,
						  .space = config->flags,
						  .len = config->align });
	traced->cache = cache;
	rgc_trace_limits(cache);
	listen_to(traced, cache);
}

struct rgc_traced *rgc_trace_before_close(const struct regcache *cache)
{
	struct rgc_traced *traced = find_any(cache);

	if (!traced)
		return NULL;
	traced->cache = NULL;
	if (traced->listener)
		regcache_monitor_unlisten(traced->listener);
	traced->listener = NULL;
	return traced;
}

void rgc_trace_after_close(struct rgc_traced *traced, struct regcache *cache, bool closed)
{
	if (traced && closed) {
		append(traced, (struct rgc_trace_record){ .kind = RGC_TRACE_CLOSE });
	} else if (traced) {
		traced->cache = cache;
		listen_to(traced, cache);
	}
}

/* Up to the first record that some thread is still making. */
static size_t count_whole(void)
{
	size_t count = trace.written;

	while (count < trace.capacity &&
	       __atomic_load_n(&trace.records[count].kind, __ATOMIC_ACQUIRE))
		count++;
	return count;
}

/* The header goes last, so the file holds what it says wherever the process is killed. */
static int write_to(int fd, struct rgc_trace_header header)
{
	const size_t each = sizeof(struct rgc_trace_record);
	int err = rgc_file_write_at(fd, trace.records + trace.written,
				    (header.records - trace.written) * each,
				    sizeof(header) + trace.written * each);

	return err ? err : rgc_file_write_at(fd, &header, sizeof(header), 0);
}

int rgc_trace_write(const char *path)
{
	struct rgc_trace_header header = { RGC_TRACE_MAGIC, RGC_TRACE_VERSION, is_full(), 0 };
	int fd, err;

	if (!trace.records)
		return trace.error;
	header.records = count_whole();
	if (header.records == trace.written && header.is_full == trace.full_written)
		return 0;
	fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (trace.written ? 0 : O_TRUNC),
		  0666);
	if (fd < 0)
		return -errno;
	err = rgc_file_close(fd, write_to(fd, header));
	if (err)
		return err;
	trace.written = header.records;
	trace.full_written = header.is_full;
	return 0;
}
