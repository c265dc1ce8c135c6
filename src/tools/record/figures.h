/* SPDX-License-Identifier: BSD-2-Clause */
/* What a process's report holds. All of it is bounded. */
#ifndef RGC_RECORD_FIGURES_H
#define RGC_RECORD_FIGURES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include <regcache/monitor.h>

#include "durations.h"

#define RGC_RECORD_NAMES 16
#define RGC_RECORD_REASONS 24
#define RGC_RECORD_SAMPLES 64
#define RGC_RECORD_NAME_SIZE 64

/* The counters of struct regcache_stats that are reported */
#define RGC_RECORD_COUNTERS(X)                                                                     \
	X(hits)                                                                                    \
	X(misses)                                                                                  \
	X(evictions)                                                                               \
	X(invalidations)                                                                           \
	X(miss_new)                                                                                \
	X(miss_evicted)                                                                            \
	X(miss_invalidated)                                                                        \
	X(miss_rights)                                                                             \
	X(miss_unwatched)                                                                          \
	X(miss_private)                                                                            \
	X(unwatched_no_monitor)                                                                    \
	X(unwatched_shared)                                                                        \
	X(unwatched_changing)                                                                      \
	X(unwatched_refused)                                                                       \
	X(over_limit)                                                                              \
	X(deferred)                                                                                \
	X(expired)                                                                                 \
	X(reg_errors)                                                                              \
	X(dereg_errors)                                                                            \
	X(misuses)

struct rgc_gauge {
	_Atomic uint64_t now, peak;
};

/* The caches of one name, open and closed. Their backends' calls update the atomic part. */
struct rgc_account {
	char name[RGC_RECORD_NAME_SIZE];
	struct regcache_monitor_info monitor;
	struct regcache_limits limits;
	size_t most_bytes, most_regions; /* that settings could make those */
	struct regcache_stats stats;	 /* `fallbacks` has all that have been seen */

	struct rgc_gauge bytes, regions;
	_Atomic uint64_t regs, device_regs, regs_when_full, reg_ns, dereg_ns;
	struct rgc_durations reg_times; /* of the `regs` that succeeded */
};

struct rgc_record_sample {
	uint64_t ms, hits, misses, pinned;
};

struct rgc_figures {
	struct rgc_account accounts[RGC_RECORD_NAMES];
	size_t account_count;
	uint64_t caches_left_out;
	struct rgc_gauge pinned;
	struct {
		const char *reason;
		uint64_t count;
	} passed[RGC_RECORD_REASONS];
	struct rgc_record_sample samples[RGC_RECORD_SAMPLES];
	size_t sample_count;
};

/* Read at the start, since programs edit their environment and MPI libraries empty it. */
struct rgc_identity {
	char host[RGC_RECORD_NAME_SIZE + 1], command[RGC_RECORD_NAME_SIZE];
	char settings[2048]; /* the members of a JSON object */
	pid_t pid;
	long rank, ranks;  /* -1: not known */
	uint64_t start_ms; /* since 1970 */
};

#endif
