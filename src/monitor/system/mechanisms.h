/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts, repairs and stops the process-wide mechanisms that the system monitors share. */
#pragma once

#include <regcache/monitor.h>

#include "os/quirks.h"

#define RGC_PATCHING (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_RELOC)
#define RGC_DESCRIPTORS (REGCACHE_MECHANISM_UFFD | REGCACHE_MECHANISM_KDREG2)

/* Beside userfaultfd, a lost patch can wait until an unannounced event gives it away. */
static inline bool rgc_rests_on_patches(uint32_t live)
{
	return live & RGC_PATCHING &&
	       (!(live & REGCACHE_MECHANISM_UFFD) || rgc_has_quirk(REGCACHE_QUIRK_MPROTECT));
}

/* Starts those that can be started. They run until as many releases as acquisitions. */
int rgc_mechanisms_acquire(uint32_t wanted);
void rgc_mechanisms_release(uint32_t wanted);
/* These set and clear rgc_suspended, and stop and start whatever has a thread or a descriptor. */
int rgc_mechanisms_suspend(void);
void rgc_mechanisms_resume(void);
/* Starts them again in a forked child. */
void rgc_mechanisms_reinit_after_fork(void);

uint32_t rgc_mechanisms_live(void);
/* Repairs the patches if anyone has undone them, having invalidated everything. */
void rgc_mechanisms_check_patches(void);
/* Lowers RGC_GATE_CODE, and leaves RGC_GATE_WRITABLE raised if each hit must check the hooks. */
void rgc_mechanisms_review_code(void);
/* Replaces a descriptor that the host has closed, and now and then tries what is lost again. */
void rgc_mechanisms_recover(void);
/* Those that were live, and are to be again. */
uint32_t rgc_mechanisms_lost(void);
/* False if the allocator is known to unmap memory where no patch would see it. */
bool rgc_mechanisms_see_allocator(void);

/* Appends why each of `missing` is not live. */
void rgc_mechanisms_explain(uint32_t missing, char *text, size_t size);
