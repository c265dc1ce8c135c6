/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The thread that reads userfaultfd events. A thread that unmaps watched memory sleeps until its
 * event is read, perhaps holding any lock in the process. So nothing here allocates, unmaps, logs,
 * calls a backend or waits for a lock.
 */
#pragma once

/* Takes a struct rgc_uffd. */
void *rgc_uffd_handler(void *uffd);
