/* SPDX-License-Identifier: BSD-2-Clause */
/* What the verbs backend has to find out beyond ibv_query_device(). */
#ifndef RGC_VERBS_INTERNAL_H
#define RGC_VERBS_INTERNAL_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

/* Removes from `rights` those that the device lacks, if it is an EFA. */
int rgc_efa_limit_rights(struct ibv_context *context, const struct ibv_device_attr *device,
			 uint32_t *rights);

/* True if a registration that lasts across fork() harms neither parent nor child. */
bool rgc_verbs_fork_is_harmless(void);

#endif
