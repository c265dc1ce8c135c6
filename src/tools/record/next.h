/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_RECORD_NEXT_H
#define RGC_RECORD_NEXT_H

#include <dlfcn.h>

/*
 * Finds libregcache's own function of that name as this library loads. Later dlsym() could wait for
 * a constructor that waits for the caller, or run inside free().
 */
#define RGC_FIND_NEXT(name)                                                                        \
	static __typeof__(name) *_Atomic next_##name;                                              \
	__attribute__((constructor)) static void find_##name(void)                                 \
	{                                                                                          \
		next_##name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                         \
	}

/* Another library's constructor may call it before ours has run. */
#define RGC_NEXT(name) (next_##name ? (void)0 : find_##name(), next_##name)

#endif
