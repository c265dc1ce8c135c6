/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/track/gate.h"

/* Needs no lock. A forked child inherits it, until its first call starts the mechanisms again. */
_Atomic uint32_t rgc_gate = RGC_GATE_ALWAYS | RGC_GATE_DEGRADED;
