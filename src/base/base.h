/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiler hints and address ranges. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h> /* and __GLIBC__ */

_Static_assert(sizeof(void *) == 8, "regcache needs a 64-bit address space");

#if defined(__SANITIZE_THREAD__)
#define RGC_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define RGC_THREAD_SANITIZER
#endif
#endif

#define RGC_LINE 64
#define RGC_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */
#define RGC_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RGC_OWNER(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define RGC_LIKELY(x) __builtin_expect(!!(x), 1)
#define RGC_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define RGC_INLINE static inline __attribute__((always_inline))
#define RGC_NOINLINE __attribute__((noinline))
/* For a function whose speed the size of other code would otherwise move. */
#define RGC_ALIGNED __attribute__((aligned(RGC_LINE)))
/* Inlines all but what is RGC_NOINLINE. */
#define RGC_FLATTEN __attribute__((noinline, flatten)) RGC_ALIGNED
#if defined(RGC_THREAD_SANITIZER) && defined(__clang__)
#define RGC_UNINSTRUMENTED __attribute__((disable_sanitizer_instrumentation))
#else
#define RGC_UNINSTRUMENTED __attribute__((no_sanitize_thread))
#endif
#define RGC_HIDDEN __attribute__((visibility("hidden")))

/* glibc has static TLS to spare for objects that are loaded later; musl has none. */
#ifdef __GLIBC__
#define RGC_TLS _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define RGC_TLS _Thread_local
#endif

/*
 * For a value that has one writer at a time and is read without its lock. They pair with nothing:
 * the reader treats what it gets as a hint, or validates it by another, ordered access.
 */
#define RGC_READ_ONCE(ptr) __atomic_load_n(ptr, __ATOMIC_RELAXED)
#define RGC_WRITE_ONCE(ptr, value) __atomic_store_n(ptr, value, __ATOMIC_RELAXED)

/*
 * RGC_READ_ONCE() and an increment for the hit path, where it matters that the compiler can fold
 * them into one instruction. It may also repeat the load, so each use must be validated afterwards.
 */
#ifdef RGC_THREAD_SANITIZER
#define RGC_READ_RACY(ptr) RGC_READ_ONCE(ptr)
#define RGC_BUMP(ptr) RGC_WRITE_ONCE(ptr, *(ptr) + 1)
#else
#define RGC_READ_RACY(ptr) (*(ptr))
#define RGC_BUMP(ptr) (++*(ptr))
#endif

struct rgc_range {
	uintptr_t start, end; /* end is excluded */
};

#define RGC_EVERYTHING ((struct rgc_range){ 0, UINTPTR_MAX })

static inline uintptr_t rgc_min(uintptr_t a, uintptr_t b)
{
	return a < b ? a : b;
}

static inline uintptr_t rgc_max(uintptr_t a, uintptr_t b)
{
	return a > b ? a : b;
}

/* A range that would wrap stops at the top of the address space. */
static inline struct rgc_range rgc_range_of(uintptr_t addr, size_t len)
{
	return (struct rgc_range){ addr, len > UINTPTR_MAX - addr ? UINTPTR_MAX : addr + len };
}

static inline size_t rgc_range_len(struct rgc_range range)
{
	return range.end - range.start;
}

static inline bool rgc_range_overlaps(struct rgc_range a, struct rgc_range b)
{
	return a.start < b.end && b.start < a.end;
}

static inline bool rgc_range_covers(struct rgc_range outer, struct rgc_range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct rgc_range rgc_range_hull(struct rgc_range a, struct rgc_range b)
{
	return (struct rgc_range){ rgc_min(a.start, b.start), rgc_max(a.end, b.end) };
}

/* For ranges that overlap. */
static inline struct rgc_range rgc_range_common(struct rgc_range a, struct rgc_range b)
{
	return (struct rgc_range){ rgc_max(a.start, b.start), rgc_min(a.end, b.end) };
}

/* Cuts a range round `addr` short of `other`. If that holds `addr`, the range then starts after it.
 */
static inline void rgc_range_narrow(struct rgc_range *range, uintptr_t addr, struct rgc_range other)
{
	if (other.start > addr)
		range->end = rgc_min(range->end, other.start);
	else
		range->start = rgc_max(range->start, other.end);
}

/* With one more byte on either side, where there is one. */
static inline struct rgc_range rgc_range_with_borders(struct rgc_range range)
{
	return (struct rgc_range){ range.start - (range.start > 0),
				   rgc_range_of(range.end, 1).end };
}

/* `align` is a power of two. A value that would wrap becomes the last multiple instead. */
static inline uintptr_t rgc_round_up(uintptr_t value, size_t align)
{
	return rgc_range_of(value, align - 1).end & ~(align - 1);
}

/* Covers `range`, unless that reaches into the last `align` bytes of the address space. */
static inline struct rgc_range rgc_range_round(struct rgc_range range, size_t align)
{
	return (struct rgc_range){ range.start & ~(align - 1), rgc_round_up(range.end, align) };
}
