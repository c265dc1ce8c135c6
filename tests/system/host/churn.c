// SPDX-License-Identifier: BSD-2-Clause
/*
 * An ordinary MPI program, which knows nothing of regcache. It moves data round a ring, reuses
 * its buffers, and gives their pages back to the kernel in each of the usual ways.
 *
 * usage: churn [rma] [mapped]
 *   rma     put and get, as well as sending
 *   mapped  keep off the heap, whose layout differs from run to run
 */
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <mpi.h>

#ifndef KIB
#define KIB 160
#define ROUNDS 8
#endif
#define BYTES (KIB << 10)
#define WORDS ((int)(BYTES / sizeof(uint32_t)))
#define LIVES 2
#define WRONG_DATA 3

enum way {
	FREE,
	TRIM,
	REMAP,
	DISCARD,
	WAYS
};

static int rank, left, right;
static uint32_t transfer; /* numbers the transfers, alike on every rank */

static void *must(void *memory)
{
	if (!memory || memory == MAP_FAILED) {
		perror("churn");
		exit(1);
	}
	return memory;
}

static uint32_t *map(void *at)
{
	return must(mmap(at, BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0));
}

static uint32_t *allocate(enum way way)
{
	if (way == REMAP || way == DISCARD)
		return map(NULL);
	/* Above the threshold free() unmaps; below it the pages stay until the heap is trimmed. */
	mallopt(M_MMAP_THRESHOLD, way == FREE ? BYTES / 2 : BYTES * 2);
	return must(malloc(BYTES));
}

static void release(enum way way, uint32_t *buf)
{
	if (way == REMAP || way == DISCARD) {
		munmap(buf, BYTES);
		return;
	}
	free(buf);
	if (way == TRIM)
		malloc_trim(0);
}

/* New pages, and as a rule at the old address. */
static uint32_t *renew(enum way way, uint32_t *buf)
{
	if (way == REMAP)
		return map(buf);
	if (way == DISCARD) {
		madvise(buf, BYTES, MADV_DONTNEED);
		return buf;
	}
	release(way, buf);
	return allocate(way);
}

static uint32_t word(int author, int index)
{
	return (transfer * 64 + (uint32_t)author) * 2654435761u + (uint32_t)index;
}

static void fill(uint32_t *buf)
{
	transfer++;
	for (int i = 0; i < WORDS; i++)
		buf[i] = word(rank, i);
}

static bool is_wrong(const uint32_t *buf, int author)
{
	for (int i = 0; i < WORDS; i++) {
		if (buf[i] != word(author, i))
			return true;
	}
	return false;
}

static int send_rounds(uint32_t *out, uint32_t *in)
{
	int wrong = 0;

	for (int round = 0; round < ROUNDS; round++) {
		fill(out);
		MPI_Sendrecv(out, WORDS, MPI_UINT32_T, right, 0, in, WORDS, MPI_UINT32_T, left, 0,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		wrong += is_wrong(in, left);
	}
	return wrong;
}

static int rma_rounds(uint32_t *local, uint32_t *exposed)
{
	MPI_Win window;
	int wrong = 0;

	MPI_Win_create(exposed, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int round = 0; round < ROUNDS; round++) {
		fill(local);
		MPI_Win_fence(0, window);
		MPI_Put(local, WORDS, MPI_UINT32_T, right, 0, WORDS, MPI_UINT32_T, window);
		MPI_Win_fence(0, window);
		wrong += is_wrong(exposed, left);

		fill(exposed);
		MPI_Win_fence(0, window);
		MPI_Get(local, WORDS, MPI_UINT32_T, right, 0, WORDS, MPI_UINT32_T, window);
		MPI_Win_fence(0, window);
		wrong += is_wrong(local, right);
	}
	MPI_Win_free(&window);
	return wrong;
}

int main(int argc, char **argv)
{
	static const char *const names[WAYS] = { "free", "trim", "remap", "discard" };
	bool rma = false, mapped = false;
	int ranks, status = 0;

	for (int i = 1; i < argc; i++) {
		rma |= !strcmp(argv[i], "rma");
		mapped |= !strcmp(argv[i], "mapped");
	}

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	for (enum way way = mapped ? REMAP : FREE; way < WAYS; way++) {
		uint32_t *out = allocate(way), *in = allocate(way);
		int wrong = 0;

		for (int life = 0; life < LIVES; life++) {
			if (life) {
				out = renew(way, out);
				in = renew(way, in);
			}
			/*
			 * The window first: it has every right. A busy receiver has the sender put
			 * instead, which would otherwise add a registration to some runs only.
			 */
			if (rma)
				wrong += rma_rounds(out, in);
			wrong += send_rounds(out, in);
		}
		release(way, in);
		release(way, out);

		MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		if (!rank)
			printf("%s: %s data\n", names[way], wrong ? "wrong" : "right");
		if (wrong)
			status = WRONG_DATA;
	}
	fflush(stdout);
	MPI_Finalize();
	return status;
}
