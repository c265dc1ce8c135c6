/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef RGC_RECORD_NEXT_H
#define RGC_RECORD_NEXT_H

#include <dlfcn.h>

/* libregcache's own function of that name. It is found at its first use, as no constructor is
 * first. */
#define RGC_NEXT(name)                                                                             \
	__extension__({                                                                            \
		static __typeof__(name) *_Atomic next_;                                            \
                                                                                                   \
		if (!next_)                                                                        \
			next_ = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                       \
		next_;                                                                             \
	})

#endif
