/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_HOST_RANK_H
#define RGC_HOST_RANK_H

#include <stdlib.h>

/* The rank that the launcher gave this process, or -1. */
static inline long rgc_host_rank(void)
{
	/* Slurm's comes last: under mpirun in an allocation it numbers the daemons. */
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
						 "PALS_RANKID", "SLURM_PROCID" };

	for (size_t i = 0; i < sizeof(variables) / sizeof(variables[0]); i++) {
		const char *text = secure_getenv(variables[i]);
		char *end;
		long rank;

		if (!text || !*text)
			continue;
		rank = strtol(text, &end, 10);
		if (!*end && rank >= 0)
			return rank;
	}
	return -1;
}

#endif
