/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_HOST_RANK_H
#define RGC_HOST_RANK_H

#include <stdlib.h>

/* The first of the variables that holds a number, or -1. */
static inline long rgc_host_number(const char *const *variables)
{
	for (; *variables; variables++) {
		const char *text = secure_getenv(*variables);
		char *end;
		long number;

		if (!text || !*text)
			continue;
		number = strtol(text, &end, 10);
		if (!*end && number >= 0)
			return number;
	}
	return -1;
}

/* The rank that the launcher gave this process, or -1. */
static inline long rgc_host_rank(void)
{
	/* Slurm's comes last: under mpirun in an allocation it numbers the daemons. */
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK",	 "PMI_RANK",
						 "PALS_RANKID",		 "SLURM_PROCID", NULL };

	return rgc_host_number(variables);
}

/* How many ranks the launcher says that there are, or -1. */
static inline long rgc_host_ranks(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
						 "SLURM_STEP_NUM_TASKS", NULL };

	return rgc_host_number(variables);
}

#endif
