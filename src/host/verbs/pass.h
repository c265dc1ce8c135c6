/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_HOST_VERBS_PASS_H
#define RGC_HOST_VERBS_PASS_H

#include "cache.h"

/* libibverbs' own answer. Idle regions make way if the device is full. */
struct ibv_mr *rgc_verbs_pass(const struct verbs_call *call, enum verbs_reason reason);

#endif
