/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/membarrier.h"

#include "os/syscall.h"

#define MEMBARRIER_SYNC_CORE (1 << 5)
#define MEMBARRIER_REGISTER_SYNC_CORE (1 << 6)

long rgc_membarrier(int command)
{
	return RGC_SYSCALL(SYS_membarrier, command);
}

/* Where membarrier() is missing, the mprotect() that follows interrupts our other processors. */
void rgc_sync_cores(void)
{
	if (rgc_membarrier(MEMBARRIER_SYNC_CORE) == -EPERM &&
	    rgc_membarrier(MEMBARRIER_REGISTER_SYNC_CORE) == 0)
		rgc_membarrier(MEMBARRIER_SYNC_CORE);
}
