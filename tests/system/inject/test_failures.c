/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fails the Nth call of each kind, for every N. Each trial is a new process, so that what the
 * library sets up only once can fail too. It runs a workload with the fault and then without, and
 * must end with no more address space, descriptors or threads than a trial with no fault.
 * `--monitor NAME` comes before the other arguments.
 */
#include <limits.h>
#include <sched.h>
#include <sys/wait.h>

#include "faults.h"
#include "check/child.h"
#include "inject.h"
#include "workloads.h"

#define TRIAL_SECONDS 60
#define NR_CLOSE_RANGE 436

enum {
	ONCE = 1 << 0,	     /* as when the kernel is short of something for a moment */
	FROM_THEN = 1 << 1,  /* as at a limit, or under a filter that is installed on the way */
	FROM_START = 1 << 2, /* as under a filter that was there before */
	/* What the library asks of libc only once. It then does without, for good. */
	NOT_RETRIED = 1 << 3,
};

#define KIND(call, err, how)                                                                       \
	{                                                                                          \
#call " with " #err, call, err, how                                                \
	}

/* Not here: munmap(), close(), futex(), nanosleep() and brk(0), which a process cannot do without.
 */
static const struct kind {
	const char *name;
	long call;
	int err;
	unsigned how;
} kinds[] = {
	KIND(SYS_mmap, ENOMEM, ONCE | FROM_THEN),
	KIND(SYS_mprotect, ENOMEM, ONCE | FROM_THEN),
	KIND(SYS_madvise, EAGAIN, ONCE | FROM_START),
	KIND(SYS_munlock, ENOMEM, ONCE | FROM_START),
	KIND(SYS_mremap, ENOMEM, ONCE),
	KIND(SYS_openat, EMFILE, ONCE | FROM_THEN),
	KIND(SYS_read, ENOMEM, ONCE),
	KIND(SYS_write, ENOSPC, ONCE),
	KIND(SYS_fcntl, EMFILE, ONCE),
	KIND(SYS_fstat, EPERM, FROM_START),
	KIND(SYS_userfaultfd, EMFILE, ONCE | FROM_THEN),
	KIND(SYS_ioctl, ENOMEM, ONCE),
	KIND(SYS_ioctl, EPERM, FROM_THEN),
	KIND(SYS_ppoll, EINVAL, FROM_THEN),
	KIND(SYS_ppoll, EINTR, ONCE),
	KIND(NR_CLOSE_RANGE, ENOMEM, ONCE | FROM_START),
	KIND(SYS_shmctl, EACCES, ONCE),
	KIND(SYS_membarrier, EPERM, FROM_START),
	KIND(SYS_prctl, EPERM, FROM_START),
	KIND(SYS_sched_getaffinity, EPERM, FROM_START),
	KIND(CALL_REG, ENOMEM, ONCE | FROM_THEN),
	KIND(CALL_REG, EIO, ONCE),
	KIND(CALL_DEREG, EIO, ONCE | FROM_START),
	KIND(CALL_THREAD_CREATE, EAGAIN, ONCE | FROM_THEN),
	KIND(CALL_SETSPECIFIC, ENOMEM, ONCE),
	KIND(CALL_KEY_CREATE, EAGAIN, ONCE),
	KIND(CALL_ATFORK, ENOMEM, ONCE | NOT_RETRIED),
	KIND(CALL_DLOPEN, ENOMEM, ONCE | NOT_RETRIED),
};

struct usage {
	long kib, descriptors;
};

struct trial {
	void (*workload)(void);
	struct fault fault;
	bool must_recover;
	struct usage *usage; /* shared with the trial's process */
};

static char *monitor = "auto";

static int run_trial(void *arg)
{
	const struct trial *trial = arg;
	long threads = process_status("Threads");

	inject(&trial->fault);
	trial->workload();
	if (trial->must_recover) {
		inject(NULL);
		trial->workload();
	}
	trial->usage->descriptors = (long)count_descriptors();
	/* libc keeps the stacks of workers, whose number varies. */
	if (sanitized || trial->workload == get_pieces_side_by_side)
		trial->usage->kib = 0;
	else
		trial->usage->kib = process_status("VmSize");
	/* A thread that has been joined is listed a moment longer. One that was left hangs this. */
	while (!sanitized && process_status("Threads") > threads)
		sched_yield();
	return 0;
}

static bool passes(struct trial *trial, const char *name, struct usage most)
{
	int status = rgc_run_in_child(run_trial, trial, TRIAL_SECONDS);
	const char *problem = NULL;

	if (status)
		problem = status == -ETIMEDOUT ? "it hung, or left a thread" : "it failed";
	else if (trial->usage->descriptors > most.descriptors)
		problem = "it leaked a descriptor";
	else if (trial->usage->kib > most.kib)
		problem = "it leaked a mapping";
	if (problem)
		print_error("\nfailing %s, call %u%s: %s\n", name, trial->fault.nth,
			    trial->fault.lasts ? " onwards" : "", problem);
	return !problem;
}

/* Tries the first `count` kinds. */
static void sweep(void (*workload)(void), size_t count, unsigned allowed)
{
	struct trial trial = { .workload = workload, .must_recover = true };
	unsigned trials = 0, failures = 0;
	struct usage most;

	trial.usage = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(trial.usage, MAP_FAILED);
	inject(NULL);
	prepare_workloads();
	assert_true(passes(&trial, "nothing", (struct usage){ LONG_MAX, LONG_MAX }));
	most = *trial.usage;

	for (const struct kind *kind = kinds; kind < kinds + count; kind++)
		for (unsigned how = ONCE; how <= FROM_START; how <<= 1) {
			if (!(kind->how & how & allowed))
				continue;
			trial.fault = (struct fault){ kind->call, kind->err, 0, how != ONCE };
			trial.must_recover = !(kind->how & NOT_RETRIED);
			do {
				trial.fault.nth++;
				failures += !passes(&trial, kind->name, most);
				trials += calls_made() >= trial.fault.nth;
			} while (calls_made() >= trial.fault.nth && how != FROM_START);
		}
	print_message("%u faults struck\n", trials);
	assert_true(trials >= 10);
	assert_int_equal(failures, 0);
}

static int check_monitor(void *name)
{
	require_monitor(name);
	return 0;
}

static void sweep_under_monitor(unsigned allowed)
{
	/* In a child, so that this process has never used the library. */
	int status = rgc_run_in_child(check_monitor, monitor, TRIAL_SECONDS);

	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip_because("the monitor does not work here");
	assert_int_equal(status, 0);
	assert_int_equal(setenv("REGCACHE_MONITOR", monitor, 1), 0);
	sweep(use_everything, COUNT(kinds), allowed);
}

static void any_call_may_fail_once(void)
{
	sweep_under_monitor(ONCE);
}

static void any_call_may_go_on_failing(void)
{
	sweep_under_monitor(FROM_THEN | FROM_START);
}

static void any_table_may_fail_to_grow(void)
{
	sweep(outgrow_every_table, 1, ONCE | FROM_THEN);
}

static void pieces_survive_any_failure(void)
{
	assert_int_equal(setenv("REGCACHE_MONITOR", "manual", 1), 0);
	sweep(get_pieces_side_by_side, COUNT(kinds), ONCE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(any_call_may_fail_once, UNDER_DEFAULT),
		SCENARIO(any_call_may_go_on_failing, UNDER_DEFAULT),
		SCENARIO(pieces_survive_any_failure, UNDER_DEFAULT),
		SCENARIO(any_table_may_fail_to_grow, UNDER_DEFAULT),
	};

	if (argc > 2 && strcmp(argv[1], "--monitor") == 0) {
		monitor = argv[2];
		argv[2] = argv[0];
		argv += 2;
		argc -= 2;
	}
	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
