/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each method of reading and writing a peer, beside the bare operation that it comes down to.
 *
 * A floor moves the same pages as its method: CMA's is the system call, and a mapping's is memcpy()
 * on a mapping that is held throughout. The two take turns, and a ratio is the median of the ratios
 * of neighbouring turns, so that drift in the machine's speed cancels.
 */
#include <regcache/peer.h>

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SMALLEST ((size_t)4 << 10)
#define LARGEST ((size_t)64 << 20)
#define TURN_BYTES ((size_t)4 << 20)
#define TURNS_MAX 101
#define TARGET_FROM ((size_t)64 << 10)
#define TARGET 1.05

struct offer {
	struct regcache_peer_card card;
	uintptr_t private, allocated;
};

struct route {
	struct regcache_peer *peer;
	pid_t pid;
	uintptr_t remote;
	char *local;
	void *mapped; /* NULL for CMA */
	bool write;
};

static void must(int err, const char *what)
{
	if (err) {
		fprintf(stderr, "bench-peer: %s: %s\n", what, strerror(-err));
		exit(1);
	}
}

static char *filled_buffer(int byte)
{
	char *buffer =
		mmap(NULL, LARGEST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(buffer == MAP_FAILED ? -errno : 0, "mmap");
	return memset(buffer, byte, LARGEST);
}

static int run_owner(int socket)
{
	struct offer offer = { .private = (uintptr_t)filled_buffer(1) };
	void *allocated;
	char end;

	must(regcache_peer_make_card(0, &offer.card), "make a card");
	must(regcache_peer_alloc(LARGEST, 0, &allocated), "allocate");
	offer.allocated = (uintptr_t)memset(allocated, 1, LARGEST);
	return write(socket, &offer, sizeof(offer)) < 0 || read(socket, &end, 1) < 0;
}

static void by_library(const struct route *route, size_t len)
{
	must(route->write ? regcache_peer_write(route->peer, route->remote, route->local, len, NULL)
			  : regcache_peer_read(route->peer, route->local, route->remote, len, NULL),
	     "copy");
}

static void by_hand(const struct route *route, size_t len)
{
	struct iovec here = { route->local, len }, there = { (void *)route->remote, len };

	if (route->mapped && route->write)
		memcpy(route->mapped, route->local, len);
	else if (route->mapped)
		memcpy(route->local, route->mapped, len);
	else if ((route->write ? process_vm_writev : process_vm_readv)(route->pid, &here, 1, &there,
								       1, 0) != (ssize_t)len)
		must(-EIO, "the system call");
}

/* Returns nanoseconds for one copy: of CPU time, so that being preempted does not count. */
static double take_turn(void (*volatile copy)(const struct route *, size_t),
			const struct route *route, size_t len)
{
	size_t count = len < TURN_BYTES ? TURN_BYTES / len : 1;
	struct timespec from, to;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
	for (size_t i = 0; i < count; i++)
		copy(route, len);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
	return ((double)(to.tv_sec - from.tv_sec) * 1e9 + (double)(to.tv_nsec - from.tv_nsec)) /
	       (double)count;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return values[count / 2];
}

static void measure(const char *name, const struct route *route, size_t len, size_t turns)
{
	double ours[TURNS_MAX], floors[TURNS_MAX], ratios[TURNS_MAX], ratio, time;
	const char *floor = route->write ? "process_vm_writev" : "process_vm_readv";

	if (len > TURN_BYTES)
		turns = turns / 4 | 1;
	by_library(route, len);
	by_hand(route, len);
	for (size_t i = 0; i < turns; i++) {
		if (i % 2)
			floors[i] = take_turn(by_hand, route, len);
		ours[i] = take_turn(by_library, route, len);
		if (!(i % 2))
			floors[i] = take_turn(by_hand, route, len);
		ratios[i] = ours[i] / floors[i];
	}
	ratio = median(ratios, turns);
	time = median(ours, turns);
	printf("%-6s %-5s %6zu %11.0f %6.1f  %-17s %11.0f %6.3f%s\n", name,
	       route->write ? "write" : "read", len >> 10, time, (double)len / time,
	       route->mapped ? "memcpy" : floor, median(floors, turns), ratio,
	       len >= TARGET_FROM && ratio > TARGET ? "  over the target" : "");
}

static void run_method(const struct offer *offer, struct route route, uint32_t method, size_t turns)
{
	struct regcache_peer_method_info info = { .size = sizeof(info) };
	const struct regcache_peer_mapping *mapping = NULL;

	if (regcache_peer_try(&offer->card, method, &info)) {
		printf("%-6s not measured: %s\n", info.name, info.reason);
		return;
	}
	must(regcache_peer_open(&offer->card, method, &route.peer), "open");
	route.remote = method == REGCACHE_PEER_FD ? offer->allocated : offer->private;
	if (method != REGCACHE_PEER_CMA)
		must(regcache_peer_map(route.peer, route.remote, LARGEST, REGCACHE_REMOTE_WRITE,
				       &route.mapped, &mapping),
		     "map");
	memset(route.local, 0, LARGEST);
	by_library(&route, LARGEST);
	must(memchr(route.local, 0, LARGEST) ? -EIO : 0, "the bytes read are wrong");
	for (int write = 0; write < 2; write++) {
		route.write = write;
		for (size_t len = SMALLEST; len <= LARGEST; len *= 4)
			measure(info.name, &route, len, turns);
	}
	regcache_peer_unmap(route.peer, mapping);
	must(regcache_peer_close(route.peer), "close");
}

int main(int argc, char **argv)
{
	bool quick = argc == 2 && !strcmp(argv[1], "--quick");
	struct route route = { 0 };
	struct offer offer;
	int ends[2];

	if (argc > 1 + quick) {
		fprintf(stderr, "usage: bench-peer [--quick]\n");
		return 2;
	}
	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? -errno : 0, "socketpair");
	route.pid = fork();
	must(route.pid < 0 ? -errno : 0, "fork");
	close(ends[route.pid ? 1 : 0]);
	if (!route.pid)
		return run_owner(ends[1]);
	must(read(ends[0], &offer, sizeof(offer)) == sizeof(offer) ? 0 : -ESRCH, "the owner");

	route.local = filled_buffer(0);
	printf("Medians of interleaved turns. Target: a ratio of at most %.2f from %zu KiB up.\n",
	       TARGET, TARGET_FROM >> 10);
	printf("%-6s %-5s %6s %11s %6s  %-17s %11s %6s\n", "method", "op", "KiB", "ns", "GB/s",
	       "floor", "floor ns", "ratio");
	for (uint32_t method = REGCACHE_PEER_XPMEM; method <= REGCACHE_PEER_FD; method <<= 1)
		run_method(&offer, route, method, quick ? 5 : TURNS_MAX);
	close(ends[0]);
	return waitpid(route.pid, NULL, 0) < 0;
}
