/* SPDX-License-Identifier: BSD-2-Clause */
/* A library that runs its host's SIGUSR1 handler under the loader's lock. */
#include <signal.h>

__attribute__((constructor)) static void call_the_host(void)
{
	raise(SIGUSR1);
}
