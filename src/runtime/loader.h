/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lock that guards the loader's list of objects. glibc does not release it in a forked child,
 * so we never hold it across a fork, and never wait for it in a child that has lost it.
 */
#pragma once

#include <link.h>

#include "base/base.h"

/*
 * Calls `run` while no object can be unloaded; it may use dl_iterate_phdr(). Otherwise returns
 * -EAGAIN if a thread is forking, -EDEADLK if the lock may be held for ever, or -ENOMEM.
 */
int rgc_loader_hold(void (*run)(const struct dl_phdr_info *program, void *arg), void *arg);

/* Objects are listed before they are relocated. False if that may not be finished. */
bool rgc_loader_has_relocated(struct rgc_range extent, struct rgc_range relro);
