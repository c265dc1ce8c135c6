/* SPDX-License-Identifier: BSD-2-Clause */
/* Running something that may crash or hang, or that changes its process for good. */
#ifndef RGC_CHECK_CHILD_H
#define RGC_CHECK_CHILD_H

/*
 * Runs `body` in a forked child, which exits with its result. Returns the child's wait status;
 * or -ETIMEDOUT, having killed it and its descendants; or fork()'s negative errno.
 */
int rgc_run_in_child(int (*body)(void *arg), void *arg, unsigned seconds);

#endif
