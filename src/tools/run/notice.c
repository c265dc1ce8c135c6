// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloaded by `regcache-run --stats`. A program whose transport uses no adapter runs none
 * of our other code, and silence would look like a report that got lost.
 */
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rank.h"
#include "usage.h"
#include "variables.h"

static atomic_uint seen;
static pid_t loaded_in;
static bool is_command;
static long rank;

void rgc_run_note(enum rgc_usage usage)
{
	if (!(seen & usage))
		seen |= usage;
}

/* Programs edit their environment, and MPI libraries empty it as they finish. */
__attribute__((constructor)) static void remember(void)
{
	loaded_in = getpid();
	is_command = rgc_run_is_command();
	rank = rgc_host_rank();
}

static int is_transport(struct dl_phdr_info *object, size_t size, void *arg)
{
	(void)size;
	(void)arg;
	return strstr(object->dlpi_name, "/libmpi") || strstr(object->dlpi_name, "/libfabric.") ||
	       strstr(object->dlpi_name, "/libucp.");
}

/* A wrapper script leaves it to the program that it starts, and the script's other tools hush. */
static bool is_the_program(void)
{
	struct rusage children;

	if (seen || dl_iterate_phdr(is_transport, NULL))
		return true;
	return is_command && !getrusage(RUSAGE_CHILDREN, &children) && !children.ru_minflt;
}

__attribute__((destructor)) static void notice(void)
{
	const char *why = "it uses neither libfabric nor Open MPI 4.1's rcache, nor verbs";
	char who[32];

	if (loaded_in != getpid() || seen & RGC_USAGE_SERVED || !is_the_program())
		return;
	if (seen & RGC_USAGE_PASSED)
		why = "all its registrations had to be passed through";
	else if (seen & RGC_USAGE_REACHED)
		why = "it registered no memory";
	if (rank < 0)
		snprintf(who, sizeof(who), "pid %d", loaded_in);
	else
		snprintf(who, sizeof(who), "rank %ld", rank);
	dprintf(STDERR_FILENO,
		"regcache: %s: the program's transport never used the cache: %s; see regcache-run(1)\n",
		who, why);
}
