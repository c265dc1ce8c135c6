/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/hooks_cpu.h"

const struct rgc_cpu *const rgc_cpu = NULL;
