/* SPDX-License-Identifier: BSD-2-Clause */
/* The allocator or the thread library gives pages back, by calls that the program never makes. */
#include "subject.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCK ((size_t)4 << 20)
#define MOST_ALLOCATIONS 32

/* Blocks are stored here so that the compiler cannot drop their allocation. */
static void *volatile escaped;

/* mimalloc gives back at once only what had a segment to itself. */
static size_t block_size(const struct rgc_subject *s)
{
	return s->what->library ? 16 * BLOCK : BLOCK;
}

static int make_block(struct rgc_subject *s)
{
	if (s->what->library && !dlopen(s->what->library, RTLD_LAZY | RTLD_NOLOAD))
		return rgc_skip(s, "that allocator is not loaded");
	s->owner = malloc(block_size(s));
	if (!s->owner)
		return -ENOMEM;
	rgc_place_subject(s, (char *)s->owner + BLOCK / 2);
	return 0;
}

/* Whatever the allocator did with the buffer, makes it ours again. */
static int take_back(struct rgc_subject *s)
{
	if (!rgc_is_mapped(s))
		return rgc_refill(s);
	for (int i = 0; i < MOST_ALLOCATIONS; i++) {
		/* Small blocks may have been cut from the old one meanwhile. */
		size_t size = i % 2 ? block_size(s) : block_size(s) / 4 * 3;
		uintptr_t block = (uintptr_t)(escaped = malloc(size));

		if (block <= (uintptr_t)s->buf && (uintptr_t)s->buf + s->len <= block + size)
			return 0;
	}
	return rgc_skip(s, "this allocator does not reuse the address");
}

static int free_block(struct rgc_subject *s)
{
	free(s->owner);
	return take_back(s);
}

/* Asks whichever allocator is loaded to return its free pages now. */
static void purge(void)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t);
	void (*tc_release)(void);
	void (*mi_collect)(bool);
	int (*trim)(size_t);

	*(void **)&mallctl = dlsym(RTLD_DEFAULT, "mallctl");
	*(void **)&tc_release = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
	*(void **)&mi_collect = dlsym(RTLD_DEFAULT, "mi_collect");
	*(void **)&trim = dlsym(RTLD_DEFAULT, "malloc_trim");
	if (mallctl)
		mallctl("arena.4096.purge", NULL, NULL, NULL, 0); /* 4096: every arena */
	else if (tc_release)
		tc_release();
	else if (mi_collect)
		mi_collect(true);
	else if (trim)
		trim(0);
}

static int free_and_purge(struct rgc_subject *s)
{
	free(s->owner);
	purge();
	return take_back(s);
}

static int grow_block(struct rgc_subject *s)
{
	uintptr_t old = (uintptr_t)s->owner;

	for (size_t size = 2 * BLOCK; size <= 64 * BLOCK; size *= 2) {
		void *block = realloc(s->owner, size);

		if (!block)
			return -ENOMEM;
		s->owner = block;
		if ((uintptr_t)block != old)
			return take_back(s);
	}
	return rgc_skip(s, "this allocator grows the block in place");
}

static int shrink_block(struct rgc_subject *s)
{
	escaped = realloc(s->owner, BLOCK / 4);
	return escaped ? take_back(s) : -ENOMEM;
}

/* Makes glibc serve the block from its heap, and trim the heap's top beyond `threshold`. */
static int make_heap_block(struct rgc_subject *s, int threshold)
{
#ifdef M_MMAP_THRESHOLD
	mallopt(M_MMAP_THRESHOLD, 4 * BLOCK);
	mallopt(M_TRIM_THRESHOLD, threshold);
#else
	(void)threshold;
#endif
	return make_block(s);
}

static int make_top_block(struct rgc_subject *s)
{
	return make_heap_block(s, 0);
}

/* The second block keeps the first from joining the top of the heap. */
static int make_inner_block(struct rgc_subject *s)
{
	int err = make_heap_block(s, 16 * BLOCK);

	escaped = malloc(BLOCK);
	return err;
}

static void *make_in_thread(void *subject)
{
	return (void *)(intptr_t)make_top_block(subject);
}

static void *free_in_thread(void *subject)
{
	return (void *)(intptr_t)free_block(subject);
}

/* glibc gives each of these threads the arena that the one before it left. */
static int in_thread(void *(*step)(void *subject), struct rgc_subject *s)
{
	pthread_t thread;
	void *result;
	int err = pthread_create(&thread, NULL, step, s);

	if (err)
		return -err;
	pthread_join(thread, &result);
	return (int)(intptr_t)result;
}

static int make_arena_block(struct rgc_subject *s)
{
	return in_thread(make_in_thread, s);
}

static int free_arena_block(struct rgc_subject *s)
{
	return in_thread(free_in_thread, s);
}

static int make_break(struct rgc_subject *s)
{
	char *start = sbrk((intptr_t)BLOCK);

	if ((intptr_t)start == -1)
		return rgc_skip(s, "sbrk() cannot grow the heap");
	s->owner = start;
	rgc_place_subject(s, start + BLOCK / 2);
	return 0;
}

static int lower_break(struct rgc_subject *s)
{
	if (sbrk(0) != (char *)s->owner + BLOCK)
		return rgc_skip(s, "the allocator moved the break meanwhile");
	return brk(s->owner) ? -errno : rgc_refill(s);
}

static pthread_t stack_thread;
static pthread_barrier_t stack_barrier;

/* The buffer lies deep in the stack: glibc spares the part that an exiting thread still needs. */
static void *lend_stack(void *subject)
{
	char frame[BLOCK / 4];

	rgc_place_subject(subject, frame);
	pthread_barrier_wait(&stack_barrier);
	pthread_barrier_wait(&stack_barrier);
	return NULL;
}

static int make_thread_stack(struct rgc_subject *s)
{
	pthread_attr_t attr;
	int err;

	pthread_barrier_init(&stack_barrier, NULL, 2);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, BLOCK);
	err = pthread_create(&stack_thread, &attr, lend_stack, s);
	pthread_attr_destroy(&attr);
	if (!err)
		pthread_barrier_wait(&stack_barrier);
	return -err;
}

/* glibc keeps the stack for the next thread, and there will be none. */
static int end_thread(struct rgc_subject *s)
{
	pthread_barrier_wait(&stack_barrier);
	pthread_join(stack_thread, NULL);
	return rgc_is_mapped(s) ? 0 : rgc_refill(s);
}

#define HEAP(title, memory, how, allocator)                                                        \
	{                                                                                          \
		.name = (title), .make = (memory), .change = (how), .traits = RGC_CASE_HEAP,       \
		.library = (allocator)                                                             \
	}

const struct rgc_case rgc_heap_cases[] = {
	HEAP("`free` of a large block", make_block, free_block, NULL),
	HEAP("`free` at the top of the heap", make_top_block, free_block, NULL),
	HEAP("`free` in another thread's arena", make_arena_block, free_arena_block, NULL),
	HEAP("`free`, then `malloc_trim`", make_inner_block, free_and_purge, NULL),
	HEAP("`free`, then a purge by jemalloc", make_block, free_and_purge, "libjemalloc.so.2"),
	HEAP("`free`, then a purge by tcmalloc", make_block, free_and_purge,
	     "libtcmalloc_minimal.so.4"),
	HEAP("`free`, then a purge by mimalloc", make_block, free_and_purge, "libmimalloc.so.2"),
	HEAP("`realloc` that moves", make_block, grow_block, NULL),
	HEAP("`realloc` to a smaller size", make_block, shrink_block, NULL),
	{ .name = "`brk` that shrinks the heap", .make = make_break, .change = lower_break },
	{ .name = "a thread exits, leaving its stack",
	  .make = make_thread_stack,
	  .change = end_thread },
	{ 0 },
};
