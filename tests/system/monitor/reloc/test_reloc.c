/* SPDX-License-Identifier: BSD-2-Clause */
/* What is peculiar to the reloc monitor. The page-change cases and the faults run under it too. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <threads.h>
#include <unistd.h>

#include "pins.h"
#include "sandbox.h"
#include "scenario.h"

#define LEN (2 * page_size())

typedef int unmap_t(void *addr, size_t len);

static struct pinned pins;
static sem_t ready, done;
static atomic_bool stop;

/* By its bare name, which only this program's RUNPATH can resolve. */
static void *load(const char *name, int flags)
{
	void *handle = dlopen(name, flags);

	if (!handle)
		fail_msg("%s", dlerror());
	return handle;
}

static void open_reloc(void)
{
	setenv("REGCACHE_MONITOR", "reloc", 1);
	pins = open_pinned(NULL);
}

static char *page_in(char *block)
{
	return block + page_size() - (uintptr_t)block % page_size();
}

static void unmap_and_refill(unmap_t *unmap, char *buf)
{
	assert_int_equal(unmap(buf, LEN), 0);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, LEN, RGC_MAP_FIXED_NOREPLACE), 0);
}

/* The bystander shows that the call itself was seen, and that not everything was dropped. */
static void assert_sees(unmap_t *unmap)
{
	char *buf = map_quiet(2 * LEN), *bystander = buf + LEN;
	uint64_t misses;

	assert_true(is_kept(pins, bystander, LEN) && is_kept(pins, buf, LEN));
	misses = stats_of(pins.cache).misses;
	unmap_and_refill(unmap, buf);
	assert_true(transfer(pins, buf, LEN) && transfer(pins, bystander, LEN));
	assert_int_equal(stats_of(pins.cache).misses, misses + 1);
}

static void assert_keeps_nothing(const char *reason)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	assert_false(is_kept(pins, map_quiet(LEN), LEN));
	assert_int_equal(regcache_monitor_query(regcache_monitor_of(pins.cache), &info), 0);
	assert_int_equal(info.live, 0);
	assert_non_null(strstr(info.reason, reason));
}

static void it_works_where_both_other_mechanisms_are_denied(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	deny_userfaultfd();
	deny_code_patching();
	assert_int_equal(regcache_monitor_try("auto", &info), 0);
	assert_int_equal(info.live, 0);
	open_reloc();
	assert_sees(munmap);
	assert_sees(dlsym(load("late_now.so", RTLD_NOW), "late_unmap"));
}

static void later_objects_are_patched_however_they_bind(void)
{
	static const char *const names[] = { "late_lazy.so", "late_now.so", "late_no_plt.so",
					     "late_sysv_hash.so" };

	open_reloc();
	for (size_t i = 0; i < COUNT(names); i++)
		assert_sees(dlsym(load(names[i], RTLD_LAZY), "late_unmap"));
}

static void an_object_that_comes_and_goes_between_gets_is_noticed(void)
{
	char *buf = map_quiet(LEN);
	void *handle;

	open_reloc();
	assert_true(is_kept(pins, buf, LEN));
	handle = load("late_now.so", RTLD_NOW);
	unmap_and_refill(dlsym(handle, "late_unmap"), buf);
	assert_int_equal(dlclose(handle), 0);
	assert_true(transfer(pins, buf, LEN));
}

static int (**late_pointer)(void *addr, size_t len, int advice);

static void a_pointer_that_the_loader_initialised_is_patched(void)
{
	char *buf = map_quiet(LEN);

	late_pointer = dlsym(load("late_now.so", RTLD_NOW), "late_pointer");
	open_reloc();
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal((*late_pointer)(buf, LEN, MADV_DONTNEED), 0);
	assert_true(transfer(pins, buf, LEN));
}

static void dlopen_still_searches_its_callers_runpath(void)
{
	int (*can_load)(const char *name);

	open_reloc();
	can_load = dlsym(load("late_lazy.so", RTLD_LAZY), "late_can_load");
	assert_sees(munmap);
	assert_true(can_load("late_now.so"));
}

/* The word of the object's writable segment that holds munmap()'s address. */
static unmap_t **find_slot(void *handle)
{
	unmap_t *real = dlsym(load("libc.so.6", RTLD_NOW), "munmap");
	unmap_t **slot = dlsym(handle, "late_pointer");

	while (*slot != real)
		slot--;
	return slot;
}

static bool is_writable(void *addr)
{
	int fds[2];

	/* Writes the byte that is there. */
	assert_int_equal(pipe(fds), 0);
	assert_int_equal(write(fds[1], addr, 1), 1);
	return read(fds[0], addr, 1) == 1;
}

static void relro_is_read_only_again_and_no_code_has_changed(void)
{
	unmap_t **slot = find_slot(load("late_now.so", RTLD_NOW)), *real = *slot;
	char code[64];

	memcpy(code, real, sizeof(code));
	assert_false(is_writable(slot));
	open_reloc();
	assert_ptr_not_equal(*slot, real);
	assert_false(is_writable(slot));
	assert_memory_equal(code, real, sizeof(code));
}

static unmap_t *wrapped;
static unsigned wrapper_calls;

static int wrapper(void *addr, size_t len)
{
	wrapper_calls++;
	return wrapped(addr, len);
}

static void a_lost_patch_is_noticed_and_the_new_target_still_called(void)
{
	void *handle = load("late_now.so", RTLD_NOW);
	unmap_t **slot = find_slot(handle), *unmap = dlsym(handle, "late_unmap");
	char *buf = map_quiet(LEN), *got_page = (char *)slot - (uintptr_t)slot % page_size();

	wrapped = *slot;
	open_reloc();
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal(mprotect(got_page, page_size(), PROT_READ | PROT_WRITE), 0);
	*slot = wrapper;
	unmap_and_refill(unmap, buf);
	assert_true(transfer(pins, buf, LEN));
	assert_sees(unmap);
	assert_int_equal(wrapper_calls, 2);
	assert_true(is_writable(slot));
}

static void an_object_keeps_the_free_that_it_would_have_bound(void)
{
	void *handle = load("own_heap_sized.so", RTLD_LAZY | RTLD_DEEPBIND);
	void (*release)(void *block) = dlsym(handle, "own_release");
	static char not_from_malloc;

	open_reloc();
	for (int calls = 1; calls <= 2; calls++) {
		release(&not_from_malloc);
		assert_int_equal(*(int *)dlsym(handle, "own_frees"), calls);
		assert_sees(munmap);
	}
}

static void an_object_is_not_given_a_free_that_it_would_not_have_bound(void)
{
	void *handle = load("own_heap_sized.so", RTLD_LAZY);
	void (*release)(void *block) = dlsym(handle, "own_release");

	open_reloc();
	release(malloc(1));
	assert_int_equal(*(int *)dlsym(handle, "own_frees"), 0);
}

static void a_block_freed_through_a_pointer_is_seen(void)
{
	void (*volatile release)(void *block);
	char *block, *buf;

	open_reloc();
	block = malloc(64 * MIB);
	buf = page_in(block);
	assert_true(is_kept(pins, buf, LEN));
	release = free;
	release(block);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, LEN, RGC_MAP_FIXED_NOREPLACE), 0);
	assert_true(transfer(pins, buf, LEN));
}

static void an_allocator_that_gives_no_sizes_stops_the_keeping(void)
{
	open_reloc();
	load("own_heap.so", RTLD_NOW | RTLD_DEEPBIND);
	assert_keeps_nothing("malloc_usable_size");
}

static void a_second_namespace_stops_the_keeping(void)
{
	open_reloc();
	assert_non_null(dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW));
	assert_keeps_nothing("dlmopen");
}

static void a_block_that_libc_frees_itself_is_seen(void)
{
	char *block, *buf;
	FILE *stream;
	size_t size;

	/* The stream's buffer grows by malloc() and free(). */
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	open_reloc();
	stream = open_memstream(&block, &size);
	assert_int_equal(fprintf(stream, "%*s", (int)MIB, ""), MIB);
	assert_int_equal(fflush(stream), 0);
	buf = page_in(block);
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal(fprintf(stream, "%*s", (int)(8 * MIB), ""), 8 * MIB);
	assert_int_equal(rgc_map_at(RGC_VIA_ASM, buf, LEN, RGC_MAP_FIXED_NOREPLACE), 0);
	assert_true(transfer(pins, buf, LEN));
}

/* libc may trim the free memory around a block at any time, and tells nobody. */
static void a_large_alignment_does_not_take_in_free_memory(void)
{
	const size_t align = 64 * KIB;
	char *block, *beyond;

	mallopt(M_MMAP_THRESHOLD, 4 * MIB);
	mallopt(M_TRIM_THRESHOLD, 0);
	mallopt(M_TOP_PAD, 0);
	setenv("REGCACHE_MONITOR", "reloc", 1);
	pins = open_pinned(&(struct regcache_config){ .align = align });
	block = malloc(MIB);
	beyond = block + MIB / 2 - (uintptr_t)block % align;
	static char *volatile shortened;

	shortened = realloc(block, (size_t)(beyond - block) + LEN);
	assert_non_null(shortened);
	free(malloc(MIB));
	/* Leaves free pages at the top of the heap, in the block's last 64 KiB. */
	mallopt(M_TRIM_THRESHOLD, 4 * MIB);
	free(malloc(MIB));
	assert_true(is_kept(pins, beyond, LEN));
	((int (*)(size_t))dlsym(RTLD_DEFAULT, "malloc_trim"))(0);
	block = malloc(MIB);
	assert_true(page_in(block) + 2 * LEN < beyond + align && block > beyond);
	assert_true(transfer(pins, page_in(block) + LEN, LEN));
}

static char *lent;

static void *lend_stack(void *unused)
{
	char frame[256 * KIB];

	lent = page_in(frame);
	sem_post(&ready);
	sem_wait(&done);
	return unused; /* NOLINT(clang-analyzer-core.StackAddressEscape): that is the test */
}

static void assert_lent_stack_is_unkept(void)
{
	sem_wait(&ready);
	assert_false(is_kept(pins, lent, LEN));
	assert_sees(munmap);
}

static void the_stack_of_an_earlier_thread_is_not_kept(void)
{
	start_thread(lend_stack, NULL);
	sem_wait(&ready);
	sem_post(&ready);
	open_reloc();
	assert_lent_stack_is_unkept();
}

static void the_stack_of_a_later_thread_is_not_kept(void)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	open_reloc();
	start_thread(lend_stack, NULL);
	assert_lent_stack_is_unkept();
	/* Nor after another monitor has come and gone. */
	regcache_monitor_try("uffd", &info);
	assert_false(is_kept(pins, lent, LEN));
}

static int send_own_stack(void *unused)
{
	char frame[256 * KIB];

	(void)unused;
	return is_kept(pins, page_in(frame), LEN);
}

static void only_the_main_thread_has_its_own_stack_kept(void)
{
	thrd_t thread;
	int kept;

	open_reloc();
	assert_true(send_own_stack(NULL));
	/* libc starts this one without a call through the GOT. */
	assert_int_equal(thrd_create(&thread, send_own_stack, NULL), thrd_success);
	assert_int_equal(thrd_join(thread, &kept), thrd_success);
	assert_false(kept);
}

static void *keep_getting(void *buf)
{
	while (!stop)
		assert_true(transfer(pins, buf, LEN));
	return NULL;
}

static void objects_may_load_and_unload_during_gets(void)
{
	char *buf = map_quiet(2 * LEN);
	pthread_t getter;

	open_reloc();
	getter = start_thread(keep_getting, buf + LEN);
	for (unsigned long round = 0; keep_going(round, 1000); round++) {
		void *handle = load(round % 2 ? "late_lazy.so" : "late_now.so", RTLD_LAZY);

		assert_true(transfer(pins, buf, LEN));
		unmap_and_refill(dlsym(handle, "late_unmap"), buf);
		assert_true(transfer(pins, buf, LEN));
		assert_int_equal(dlclose(handle), 0);
	}
	stop = true;
	pthread_join(getter, NULL);
}

static void *load_slowly(void *unused)
{
	(void)unused;
	return load("late_slow.so", RTLD_NOW);
}

static void an_object_is_left_alone_until_it_has_been_relocated(void)
{
	char *buf = map_quiet(LEN), byte = 0;
	pthread_t loader;
	void *handle;
	int ends[2];

	open_reloc();
	/* This starts the cache's thread, which libc would make wait for the loader. */
	assert_true(is_kept(pins, buf, LEN));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(dup2(ends[1], STDIN_FILENO), STDIN_FILENO);
	loader = start_thread(load_slowly, NULL);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	assert_false(is_kept(pins, buf, LEN));
	assert_int_equal(write(ends[0], &byte, 1), 1);
	pthread_join(loader, &handle);
	assert_sees(dlsym(handle, "late_unmap"));
}

static void *keep_hitting(void *buf)
{
	while (!stop)
		regcache_monitor_sync(regcache_monitor_of(pins.cache), (uintptr_t)buf, LEN);
	return NULL;
}

static void a_fork_during_gets_leaves_the_child_a_loader(void)
{
	open_reloc();
	start_thread(keep_hitting, map_quiet(LEN));
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();

		if (!child) {
			alarm(30);
			_exit(!dlopen("late_now.so", RTLD_NOW));
		}
		join_child(child);
	}
}

static int stay_inside(struct dl_phdr_info *info, size_t size, void *arg)
{
	(void)info;
	(void)size;
	(void)arg;
	sem_post(&ready);
	return !sem_wait(&done);
}

static void *hold_loader(void *unused)
{
	dl_iterate_phdr(stay_inside, NULL);
	return unused;
}

static void a_child_that_has_lost_the_loaders_lock_does_not_hang(void)
{
	pid_t child;

	open_reloc();
	start_thread(hold_loader, NULL);
	sem_wait(&ready);
	child = fork();
	if (!child) {
		char *buf = map_quiet(LEN);

		alarm(30);
		assert_true(transfer(pins, buf, LEN));
		replace_pages(buf, LEN);
		_exit(!transfer(pins, buf, LEN));
	}
	join_child(child);
}

int main(int argc, char **argv)
{
	/* The runner would start the monitor before the scenario has prepared for it. */
	static const struct scenario scenarios[] = {
		SCENARIO(it_works_where_both_other_mechanisms_are_denied, UNDER_DEFAULT),
		SCENARIO(later_objects_are_patched_however_they_bind, UNDER_DEFAULT),
		SCENARIO(an_object_that_comes_and_goes_between_gets_is_noticed, UNDER_DEFAULT),
		SCENARIO(a_pointer_that_the_loader_initialised_is_patched, UNDER_DEFAULT),
		SCENARIO(dlopen_still_searches_its_callers_runpath, UNDER_DEFAULT),
		SCENARIO(relro_is_read_only_again_and_no_code_has_changed, UNDER_DEFAULT),
		SCENARIO(a_lost_patch_is_noticed_and_the_new_target_still_called, UNDER_DEFAULT),
		SCENARIO(an_object_keeps_the_free_that_it_would_have_bound, UNDER_DEFAULT),
		SCENARIO(an_object_is_not_given_a_free_that_it_would_not_have_bound, UNDER_DEFAULT),
		SCENARIO(a_block_freed_through_a_pointer_is_seen, UNDER_DEFAULT),
		SCENARIO(an_allocator_that_gives_no_sizes_stops_the_keeping, UNDER_DEFAULT),
		SCENARIO(a_second_namespace_stops_the_keeping, UNDER_DEFAULT),
		SCENARIO(a_block_that_libc_frees_itself_is_seen, UNDER_DEFAULT),
		SCENARIO(a_large_alignment_does_not_take_in_free_memory, UNDER_DEFAULT),
		SCENARIO(the_stack_of_an_earlier_thread_is_not_kept, UNDER_DEFAULT),
		SCENARIO(the_stack_of_a_later_thread_is_not_kept, UNDER_DEFAULT),
		SCENARIO(only_the_main_thread_has_its_own_stack_kept, UNDER_DEFAULT),
		SCENARIO(objects_may_load_and_unload_during_gets, UNDER_DEFAULT),
		SCENARIO(an_object_is_left_alone_until_it_has_been_relocated, UNDER_DEFAULT),
		SCENARIO(a_fork_during_gets_leaves_the_child_a_loader, UNDER_DEFAULT),
		SCENARIO(a_child_that_has_lost_the_loaders_lock_does_not_hang, UNDER_DEFAULT),
	};

	sem_init(&ready, 0, 0);
	sem_init(&done, 0, 0);
	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
