/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include "base/base.h"

/*
 * Gives this thread a descriptor table that holds `fd` alone, where the host cannot close it.
 * False if that is impossible or might harm the host; the thread then shares the table as before.
 */
bool rgc_fd_isolate(int fd);
