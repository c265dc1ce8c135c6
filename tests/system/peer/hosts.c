/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hosts that close descriptors, fork, or call from constructors. Each scene plays in a child that
 * is its own peer, and is the first there to use the library.
 *
 * usage: peer-hosts LIBRARY    built from constructor.c
 */
#include "owner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>

#define LEN (64 * KIB)
#define DESCRIPTORS 64
#define WATCHDOG_S 30

static const char *library;
static struct regcache_peer_card card;
static sem_t in_constructor;

static void make_card(void)
{
	assert_int_equal(regcache_peer_make_card(REGCACHE_PEER_NO_XPMEM, &card), 0);
}

static struct regcache_peer *open_self(void)
{
	struct regcache_peer *peer;

	assert_int_equal(regcache_peer_open(&card, REGCACHE_PEER_FD, &peer), 0);
	return peer;
}

static void *allocate(uint32_t flags)
{
	void *memory;

	assert_int_equal(regcache_peer_alloc(LEN, flags, &memory), 0);
	return memory;
}

static void *map_file(int *fd)
{
	void *memory;

	*fd = memfd_create("host", MFD_ALLOW_SEALING);
	assert_int_equal(ftruncate(*fd, LEN), 0);
	assert_int_equal(fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	memory = mmap(NULL, LEN, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void export(void *memory, int fd)
{
	assert_int_equal(regcache_peer_export(memory, LEN, fd, 0, REGCACHE_PEER_UNWATCHED), 0);
}

static void a_file_that_has_taken_our_descriptors_number_is_left_alone(void *arg)
{
	int fd, same_fd, own;
	void *withdrawn = map_file(&fd), *replaced = map_file(&same_fd), *precious = map_file(&own);
	void *allocated = allocate(REGCACHE_PEER_UNWATCHED);

	(void)arg;
	export(withdrawn, fd);
	export(replaced, same_fd);
	fill(precious, LEN, 1);
	for (int number = own + 1; number < DESCRIPTORS; number++)
		assert_int_equal(dup2(own, number), number);
	assert_int_equal(regcache_peer_free(allocated), 0);
	assert_int_equal(regcache_peer_withdraw(withdrawn), 0);
	export(replaced, same_fd);
	assert_true(matches(precious, LEN, 1, 0));
	for (int number = own + 1; number < DESCRIPTORS; number++)
		assert_int_not_equal(fcntl(number, F_GETFD), -1);
}

static void a_closed_standard_stream_stays_closed(void *arg)
{
	int fd;
	void *memory = map_file(&fd);

	(void)arg;
	close(STDOUT_FILENO);
	make_card();
	allocate(REGCACHE_PEER_UNWATCHED);
	export(memory, fd);
	open_self();
	assert_int_equal(fcntl(STDOUT_FILENO, F_GETFD), -1);
}

static void a_mapping_from_before_a_fork_is_stale_in_the_child(void *arg)
{
	uintptr_t remote = (uintptr_t)allocate(REGCACHE_PEER_UNWATCHED);
	const struct regcache_peer_mapping *mapping;
	struct regcache_peer *peer;
	void *local;
	int status;

	(void)arg;
	make_card();
	peer = open_self();
	assert_int_equal(regcache_peer_map(peer, remote, LEN, READ_WRITE, &local, &mapping), 0);
	if (!fork())
		_exit(regcache_peer_check(peer, mapping) != -ESTALE);
	assert_true(wait(&status) > 0 && status == 0);
	assert_int_equal(regcache_peer_check(peer, mapping), 0);
}

/* The library's constructor calls this. The pause lets the other thread get as far as it can. */
void construct(void)
{
	struct regcache_peer_card own;

	sem_post(&in_constructor);
	usleep(200000);
	assert_int_equal(regcache_peer_make_card(REGCACHE_PEER_NO_XPMEM, &own), 0);
}

static void *load(void *arg)
{
	assert_non_null(dlopen(library, RTLD_NOW));
	return arg;
}

static pthread_t start_loading(void)
{
	pthread_t thread;

	alarm(WATCHDOG_S);
	make_card();
	sem_init(&in_constructor, 0, 0);
	assert_int_equal(pthread_create(&thread, NULL, load, NULL), 0);
	sem_wait(&in_constructor);
	return thread;
}

static void the_first_open_does_not_deadlock_with_a_constructor(void *arg)
{
	pthread_t loader = start_loading();

	(void)arg;
	open_self();
	pthread_join(loader, NULL);
}

static void the_first_allocation_does_not_deadlock_with_a_constructor(void *arg)
{
	pthread_t loader = start_loading();

	(void)arg;
	allocate(0);
	pthread_join(loader, NULL);
}

static void play(void **scene)
{
	assert_int_equal(in_child((void (*)(void *))(*scene), NULL), 0);
}

#define SCENE(scene)                                                                               \
	{                                                                                          \
		.name = #scene, .test_func = play, .initial_state = (void *)(scene)                \
	}

int main(int argc, char **argv)
{
	const struct CMUnitTest all[] = {
		SCENE(a_file_that_has_taken_our_descriptors_number_is_left_alone),
		SCENE(a_closed_standard_stream_stays_closed),
		SCENE(a_mapping_from_before_a_fork_is_stale_in_the_child),
		SCENE(the_first_open_does_not_deadlock_with_a_constructor),
		SCENE(the_first_allocation_does_not_deadlock_with_a_constructor),
	};

	if (argc != 2)
		return 2;
	library = argv[1];
	return cmocka_run_group_tests(all, NULL, NULL);
}
