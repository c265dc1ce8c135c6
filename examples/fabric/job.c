/* SPDX-License-Identifier: BSD-2-Clause */
#include "job.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_errno.h>

/* Memory that all ranks share. */
struct job_board {
	pthread_barrier_t barrier;
	unsigned char items[JOB_MAX_RANKS][JOB_MAX_ITEM];
};

void job_must(long ret, const char *what)
{
	if (ret >= 0)
		return;
	fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-ret));
	exit(EXIT_FAILURE);
}

void job_barrier(struct job *job)
{
	pthread_barrier_wait(&job->board->barrier);
}

void job_allgather(struct job *job, const void *mine, size_t len, void *all)
{
	MUST(len <= JOB_MAX_ITEM ? 0 : -EMSGSIZE);
	memcpy(job->board->items[job->rank], mine, len);
	job_barrier(job);
	for (int rank = 0; rank < job->size; rank++)
		memcpy((char *)all + (size_t)rank * len, job->board->items[rank], len);
	job_barrier(job);
}

static struct job_board *make_board(int size)
{
	struct job_board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t attr;

	MUST(board == MAP_FAILED ? -errno : 0);
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	MUST(-pthread_barrier_init(&board->barrier, &attr, (unsigned)size));
	pthread_barrierattr_destroy(&attr);
	return board;
}

int job_main(int argc, char **argv, int size, int (*body)(struct job *job, const char *provider))
{
	struct job job = { .size = size };
	int status;

	if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
		fprintf(stderr, "usage: %s [PROVIDER]\n", argv[0]);
		return 2;
	}
	MUST(size > 0 && size <= JOB_MAX_RANKS ? 0 : -EINVAL);
	job.board = make_board(size);
	fflush(NULL);
	for (; job.rank < size; job.rank++) {
		pid_t pid = fork();

		MUST(pid < 0 ? -errno : 0);
		if (pid == 0) {
			/* The others would wait for ever for one that has failed. */
			prctl(PR_SET_PDEATHSIG, SIGTERM);
			job_barrier(&job);
			exit(body(&job, argc == 2 ? argv[1] : "tcp"));
		}
	}
	while (wait(&status) > 0)
		if (!WIFEXITED(status) || WEXITSTATUS(status))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static unsigned char byte_at(size_t index, unsigned seed)
{
	return (unsigned char)((((unsigned)index + seed * 0x10001U) * 2654435761U) >> 24);
}

void job_fill(void *buf, size_t len, unsigned seed)
{
	for (size_t i = 0; i < len; i++)
		((unsigned char *)buf)[i] = byte_at(i, seed);
}

void job_verify(const void *buf, size_t len, unsigned seed)
{
	for (size_t i = 0; i < len; i++) {
		if (((const unsigned char *)buf)[i] != byte_at(i, seed)) {
			fprintf(stderr, "wrong data at byte %zu of %zu\n", i, len);
			exit(EXIT_FAILURE);
		}
	}
}

void *job_map(void *addr, size_t len)
{
	void *buf = mmap(addr, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | (addr ? MAP_FIXED : 0), -1, 0);

	MUST(buf == MAP_FAILED ? -errno : 0);
	return buf;
}
