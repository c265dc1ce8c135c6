/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/hooks/hooks_cpu.h"

const struct rgc_cpu *const rgc_cpu = NULL;
