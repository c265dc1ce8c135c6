/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A worker measures one subject (a cache) on one workload. The workloads are compiled once for
 * each subject, so that their loops call its shared library directly.
 */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define TIB ((size_t)1 << 40)

#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* What a workload asks of a subject beyond one get and put at a time on small regions. */
enum {
	NEEDS_MONITOR = 1 << 0,	   /* it unmaps, or measures what watching costs */
	NEEDS_FULL_CACHE = 1 << 1, /* several holds, overlaps, any size, a policy, a device */
	NEEDS_MEMORY = 1 << 2,	   /* it means nothing unless something is kept */
};

enum {
	THREADS_CHOSEN = -1
};

/* One thread's part in a sample. */
struct runner {
	_Alignas(128) size_t id;
	uint64_t random;
	size_t cursor;
	uint64_t ops, regs, deregs, end;
};

struct workload {
	const char *name, *about;
	const char *unit; /* NULL: ns of CPU for each operation */
	unsigned needs;
	int threads;	   /* 0: one */
	size_t count, len; /* of the buffers */
	size_t limit;	   /* on regions; 0: none */
	/* The share of operations that must register. 0 and 0: every one is a hit. */
	double min_misses, max_misses;
	bool getless;		       /* its operations do not call the cache */
	const char *preload, *setting; /* a library, and a NAME=value, to start the process with */
	bool once;		       /* a process can give only one sample */
	bool times_loading;
	bool denied;	  /* the process may not have a userfaultfd */
	unsigned stretch; /* its samples are this many times as long as asked; 0: as asked */
	/* Optional: a baseline for regcache, which takes turns with the subjects. */
	struct {
		const char *name;
		size_t threads;
	} companion;

	void (*setup)(void);
	/* One of these three. Does `ops` operations, on every runner. */
	void (*run)(struct runner *runner, size_t ops);
	/* Works until `deadline` on every runner, and sets runner->ops. */
	void (*run_until)(struct runner *runner, uint64_t deadline);
	/* Takes a sample by itself. */
	double (*measure)(struct runner *runner);
	/* Optional: gives the sample's value in place of the time for each operation. */
	double (*conclude)(void);
	/* Optional: checks and notes after each sample, outside its time and its counts. */
	void (*after)(void);
};

struct subject {
	const char *(*version)(void); /* once it is open */
	void (*open)(size_t limit, bool threaded);
	/* Optional: after a denied workload's sample, ends the process unless it has fallen back.
	 */
	void (*check_denied)(void);
	unsigned lacks; /* NEEDS_ flags */
};

/* subject/NAME.c */
extern const struct subject subject;

/* workload/NAME.c; each list ends at an entry with no name. */
extern const struct workload hit_workloads[], thread_workloads[], tail_workloads[],
	miss_workloads[], host_workloads[], trace_workloads[], pin_workloads[], crowd_workloads[],
	key_workloads[], vmas_workloads[], pool_workloads[], cuda_workloads[], verbs_workloads[];

/* harness.c */
extern const struct workload *workload;
extern size_t runner_count, cpu_count;
/* If not 0, a sample is this many operations on each runner, for Callgrind to count. */
extern size_t counted_ops;

void start_runners(size_t count);
void open_subject(void);
/* Prints one sample, or fails if its gets did not hit and miss as the workload says. */
void take_sample(uint64_t duration_ns);
/* Adds a figure to the sample being taken. */
void note(const char *name, double value);
uint64_t now_ns(void);
/* For a loop that waits on another runner. */
void relax(void);
/* Private anonymous memory, untouched, in a VMA of its own. */
char *map_area(size_t len);

/* worker.c */
extern uint64_t load_ns; /* from exec to main(), with workload->times_loading */

/* Both end the process. */
_Noreturn void skip(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * A number below `bound`, from the top of a 64-bit LCG. That is two multiplications which overlap
 * with the calls around them; a table of picks would compete with the subject for the CPU's cache.
 */
static inline size_t pick(uint64_t *random, size_t bound)
{
	*random = *random * UINT64_C(6364136223846793005) + 1;
	return (size_t)((*random >> 32) * bound >> 32);
}

#endif
