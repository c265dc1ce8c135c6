/* SPDX-License-Identifier: BSD-2-Clause */
#include "sync/membarrier.h"

#include "os/syscall.h"

long rgc_membarrier(int command)
{
	return RGC_SYSCALL(SYS_membarrier, command);
}

/* Where membarrier() is missing, the mprotect() that follows interrupts our other processors. */
void rgc_sync_cores(void)
{
	if (rgc_membarrier(RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE) == -EPERM &&
	    rgc_membarrier(RGC_MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) == 0)
		rgc_membarrier(RGC_MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}
