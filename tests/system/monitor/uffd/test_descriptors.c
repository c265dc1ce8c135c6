/* SPDX-License-Identifier: BSD-2-Clause */
/* The host closes descriptors that it did not open, as daemons do, and reuses their numbers. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "faults.h"

#define HIGHEST_FD 4096
#define LETTER "the host's own bytes, which are longer than a message from userfaultfd"

static struct pinned pins;
static char *buf, *untouched;
static int taken[16];
static size_t taken_count;

static bool is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

/* Opens a cache that keeps two buffers, and finds the descriptors that it took for that. */
static void begin(void)
{
	static bool was_open[HIGHEST_FD];

	pins.oracle = open_oracle(64);
	for (int fd = 0; fd < HIGHEST_FD; fd++)
		was_open[fd] = is_open(fd);
	pins.cache = open_cache(pins.oracle->backend, CONFIG(.log = record_log));
	buf = map_quiet(PAGE);
	untouched = map_quiet(PAGE);
	assert_true(is_kept(pins, buf, PAGE));
	assert_true(is_kept(pins, untouched, PAGE));
	for (int fd = 0; fd < HIGHEST_FD && taken_count < COUNT(taken); fd++)
		if (is_open(fd) && !was_open[fd])
			taken[taken_count++] = fd;
}

static void close_taken(void)
{
	for (size_t i = 0; i < taken_count; i++)
		assert_int_equal(close(taken[i]), 0);
}

static void reuse_taken(int fd)
{
	for (size_t i = 0; i < taken_count; i++)
		assert_int_equal(dup2(fd, taken[i]), taken[i]);
}

static void change_and_transfer(enum rgc_route first_route)
{
	assert_int_equal(rgc_map_at(first_route, buf, PAGE, MAP_FIXED), 0);
	assert_true(transfer(pins, buf, PAGE));
	for (int i = 0; i < 4; i++) {
		char *fresh = map_quiet(PAGE);

		is_kept(pins, fresh, PAGE);
		is_kept(pins, buf, PAGE);
		replace_stealthily(pins.cache, fresh, PAGE);
		replace_stealthily(pins.cache, buf, PAGE);
		assert_true(transfer(pins, fresh, PAGE));
		assert_true(transfer(pins, buf, PAGE));
	}
	replace_stealthily(pins.cache, untouched, PAGE);
	assert_true(transfer(pins, untouched, PAGE));
}

static void nothing_is_stale_after_they_are_closed(void)
{
	begin();
	close_taken();
	change_and_transfer(RGC_VIA_LIBC);
	close_pinned(pins);
}

static void an_unhooked_unmap_right_after_the_close_is_not_missed(void)
{
	begin();
	assert_true(taken_count > 0);
	close_taken();
	change_and_transfer(RGC_VIA_ASM);
	assert_true(times_logged("") > 0);
}

static void a_socket_under_their_numbers_is_not_read_written_or_closed(void)
{
	char got[sizeof(LETTER) + 1];
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	begin();
	assert_int_equal(write(ends[1], LETTER, sizeof(LETTER)), sizeof(LETTER));
	reuse_taken(ends[0]);
	change_and_transfer(under(UNDER_EVENTS) ? RGC_VIA_ASM : RGC_VIA_LIBC);
	close_pinned(pins);

	for (size_t i = 0; i < taken_count; i++)
		assert_true(is_open(taken[i]));
	assert_int_equal(recv(ends[0], got, sizeof(got), MSG_DONTWAIT), sizeof(LETTER));
	assert_int_equal(recv(ends[1], got, sizeof(got), MSG_DONTWAIT), -1);
}

/* A read of it would never return, and nor would an unmap that waits for the reader. */
static void a_silent_pipe_under_their_numbers_hangs_nothing(void)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	begin();
	reuse_taken(ends[0]);
	change_and_transfer(under(UNDER_EVENTS) ? RGC_VIA_ASM : RGC_VIA_LIBC);
	close_pinned(pins);
}

static void a_child_does_not_close_what_took_their_numbers(void)
{
	int file = memfd_create("host", 0);
	pid_t pid;

	begin();
	reuse_taken(file);
	pid = fork();
	if (pid == 0) {
		assert_true(transfer(pins, buf, PAGE));
		for (size_t i = 0; i < taken_count; i++) {
			struct stat ours, found;

			assert_int_equal(fstat(file, &ours) | fstat(taken[i], &found), 0);
			assert_int_equal(found.st_ino, ours.st_ino);
		}
		_exit(0);
	}
	join_child(pid);
}

static void they_do_not_survive_an_exec(void)
{
	begin();
	for (size_t i = 0; i < taken_count; i++)
		assert_int_equal(fcntl(taken[i], F_GETFD), FD_CLOEXEC);
	assert_true(taken_count > 0);
}

/* A daemon expects its next open() to return 0, and then writes to 1 and 2. */
static void they_do_not_take_the_standard_numbers(void)
{
	struct device device = { 0 };

	assert_int_equal(close(STDIN_FILENO), 0);
	cycle(open_cache(device_backend(&device), NULL), map_quiet(PAGE), PAGE, 0);
	assert_false(is_open(STDIN_FILENO));
}

/* Opens, without waking its driver, a device of the class that XPMEM's is in. */
static int open_any_misc_device(void)
{
	DIR *dev = opendir("/dev");
	struct stat status;

	assert_non_null(dev);
	for (struct dirent *file; (file = readdir(dev));)
		if (!fstatat(dirfd(dev), file->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    S_ISCHR(status.st_mode) && major(status.st_rdev) == 10) {
			int fd = openat(dirfd(dev), file->d_name, O_PATH);

			closedir(dev);
			return fd;
		}
	closedir(dev);
	skip_because("/dev has no misc device");
	return -1;
}

/* A thread that lacks the descriptor has copied the table and closed its copy. */
static void no_copy_of_an_unknown_device_is_closed(void)
{
	int device = open_any_misc_device();
	char path[320];
	size_t threads = 0;
	DIR *tasks;

	begin();
	tasks = opendir("/proc/self/task");
	assert_non_null(tasks);
	for (struct dirent *task; (task = readdir(tasks));) {
		if (task->d_name[0] == '.')
			continue;
		snprintf(path, sizeof(path), "/proc/self/task/%s/fdinfo/%d", task->d_name, device);
		assert_int_equal(access(path, F_OK), 0);
		threads++;
	}
	closedir(tasks);
	assert_true(threads > 1);
	change_and_transfer(RGC_VIA_ASM);
	close_pinned(pins);
}

static void with_a_shared_table_a_reused_number_is_not_read_and_hangs_nothing(void)
{
	char got[sizeof(LETTER) + 1];
	int silent[2], ends[2];

	open_any_misc_device();
	assert_int_equal(pipe(silent) | socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(write(ends[1], LETTER, sizeof(LETTER)), sizeof(LETTER));
	for (int round = 0; round < 2; round++) {
		taken_count = 0;
		begin();
		reuse_taken(round ? silent[0] : ends[0]);
		change_and_transfer(RGC_VIA_LIBC);
		close_pinned(pins);
		close_taken();
	}
	assert_int_equal(recv(ends[0], got, sizeof(got), MSG_DONTWAIT), sizeof(LETTER));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(nothing_is_stale_after_they_are_closed, UNDER_ALL),
		SCENARIO(an_unhooked_unmap_right_after_the_close_is_not_missed, UNDER_EVENTS),
		SCENARIO(a_socket_under_their_numbers_is_not_read_written_or_closed, UNDER_ALL),
		SCENARIO(a_silent_pipe_under_their_numbers_hangs_nothing, UNDER_ALL),
		SCENARIO(a_child_does_not_close_what_took_their_numbers, UNDER_ALL),
		SCENARIO(no_copy_of_an_unknown_device_is_closed, UNDER_EVENTS),
		SCENARIO(with_a_shared_table_a_reused_number_is_not_read_and_hangs_nothing,
			 UNDER_AUTO | UNDER_STRICT),
		SCENARIO(they_do_not_survive_an_exec, UNDER_AUTO),
		SCENARIO(they_do_not_take_the_standard_numbers, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
