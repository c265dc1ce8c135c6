/* SPDX-License-Identifier: BSD-2-Clause */
/* With many VMAs and no PROCMAP_QUERY the library guesses at them. A wrong guess does no harm. */
#include <sys/syscall.h>

#include "faults.h"
#include "sandbox.h"

#define CROWD 1000
#define LEN (4 * PAGE)

static struct pinned pins;
static char *crowd;

static char *member(size_t number)
{
	return crowd + number * (LEN + PAGE);
}

static void begin(void)
{
	deny_procmap_query();
	crowd = map_fenced(CROWD * (LEN + PAGE));
	for (size_t i = 0; i < CROWD; i++)
		assert_int_equal(mprotect(member(i) + LEN, PAGE, PROT_NONE), 0);
	pins = open_pinned(NULL);
	assert_true(is_kept(pins, member(CROWD - 1), LEN));
}

static void old_and_new_mappings_are_watched_without_reading_the_list(void)
{
	char *fresh;

	begin();
	deny_syscall(SYS_openat);
	fresh = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(fresh, MAP_FAILED);
	assert_still_watched(pins, member(7), LEN);
	assert_still_watched(pins, fresh, LEN);
	_exit(0); /* a sanitizer would need its files */
}

static void a_mapping_that_has_been_split_is_still_kept(void)
{
	begin();
	assert_int_equal(mprotect(member(7), PAGE, PROT_READ), 0);
	assert_still_watched(pins, member(7) + PAGE, PAGE);
}

static void assert_file_is_not_kept(int fd, int sharing)
{
	assert_int_equal(ftruncate(fd, (off_t)(3 * LEN)), 0);
	begin();
	/* Wider than the guess, and seen by no hook. */
	assert_int_equal(rgc_call(RGC_VIA_ASM, SYS_mmap, (long)(member(7) - PAGE), (long)(3 * LEN),
				  PROT_READ | PROT_WRITE, sharing | MAP_FIXED, fd, 0),
			 (long)(member(7) - PAGE));
	for (size_t i = 7; i <= 8; i++)
		assert_false(is_kept(pins, member(i), PAGE));
}

static void shared_memory_does_not_pass_for_the_mapping_that_it_replaced(void)
{
	assert_file_is_not_kept(memfd_create("shared", 0), MAP_SHARED);
}

static void a_private_file_does_not_pass_for_the_mapping_that_it_replaced(void)
{
	assert_file_is_not_kept(fileno(tmpfile()), MAP_PRIVATE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(old_and_new_mappings_are_watched_without_reading_the_list, UNDER_AUTO),
		SCENARIO(a_mapping_that_has_been_split_is_still_kept, UNDER_AUTO),
		SCENARIO(shared_memory_does_not_pass_for_the_mapping_that_it_replaced, UNDER_AUTO),
		SCENARIO(a_private_file_does_not_pass_for_the_mapping_that_it_replaced, UNDER_AUTO),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
