/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for mpirun and its key-value store: starts ranks, and lets them swap addresses. */
#ifndef JOB_H
#define JOB_H

#include <stddef.h>

#define JOB_MAX_RANKS 16
#define JOB_MAX_ITEM 512

struct job {
	int rank, size;
	struct job_board *board;
};

/*
 * The whole of main() for "PROGRAM [PROVIDER]": runs `body` in `size` new processes. It returns
 * once all have succeeded or one has failed; the ranks end when main() does.
 */
int job_main(int argc, char **argv, int size, int (*body)(struct job *job, const char *provider));
void job_barrier(struct job *job);
/* Every rank gives `len` bytes, at most JOB_MAX_ITEM, and gets those of all ranks in order. */
void job_allgather(struct job *job, const void *mine, size_t len, void *all);

/* Ends this rank, and so the job, if `ret` is a negative errno or libfabric error. */
#define MUST(call) job_must((call), #call)
void job_must(long ret, const char *what);

/* Test data that differs for each seed. job_verify() ends the job if it finds any other. */
void job_fill(void *buf, size_t len, unsigned seed);
void job_verify(const void *buf, size_t len, unsigned seed);
/* Zeroed pages. With a non-NULL `addr`, they replace the pages that are there. */
void *job_map(void *addr, size_t len);

#endif
