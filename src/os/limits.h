/* SPDX-License-Identifier: BSD-2-Clause */
/* What the system allows this process. */
#pragma once

#include "base/base.h"

/* RAM, or the cgroup's limit if that is lower, times the fraction of the CPUs that we may use. */
size_t rgc_share_of_ram(void);
/* vm.max_map_count */
size_t rgc_max_vmas(void);
/* RLIMIT_MEMLOCK in bytes; SIZE_MAX if there is none. */
size_t rgc_memlock_limit(void);
/* True if that many bytes alone are more than this process may pin. */
bool rgc_exceeds_memlock(size_t len);
