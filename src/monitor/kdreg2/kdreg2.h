/* SPDX-License-Identifier: BSD-2-Clause */
/* A watch of the kdreg2 kernel module's for each region, beside what the hooks report. */
#pragma once

#include "monitor/track/class.h"

int rgc_kdreg2_start(char *why, size_t size);
void rgc_kdreg2_stop(void);
/* False once a miss has found the descriptor gone. rgc_kdreg2_start() opens another. */
bool rgc_kdreg2_is_intact(void);

/* For a range that rgc_watch() has accepted. Sets the token. */
enum rgc_watch_result rgc_kdreg2_watch(struct rgc_watch *watch);
/* As in regcache_monitor_ops. A watch also fires where no page changes. */
int rgc_kdreg2_valid(void *unused, uintptr_t addr, size_t len, uint64_t token);
void rgc_kdreg2_unwatch(void *unused, uintptr_t addr, size_t len, uint64_t token);
