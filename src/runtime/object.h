/* SPDX-License-Identifier: BSD-2-Clause */
/* The program and the shared objects that are loaded into it. */
#pragma once

#include "base/base.h"

enum rgc_object {
	RGC_OBJECT_NONE,
	RGC_OBJECT_PROGRAM,
	RGC_OBJECT_LIBRARY
};

/* What the address lies in, and where that object's pages end. */
enum rgc_object rgc_object_at(uintptr_t addr, uintptr_t *end);

struct dl_phdr_info;
/* The pages that it spans. */
struct rgc_range rgc_object_extent(const struct dl_phdr_info *info);

bool rgc_program_is_static(void);

/*
 * Keeps the object that holds this code from being unloaded: patched code and thread exits lead
 * into it for good. It takes the loader's lock, under which a constructor may be opening a cache,
 * so the caller must hold no lock.
 */
bool rgc_object_pin_self(void);

/*
 * True if the heap is served by something that unmaps behind our libc's back: a sanitizer, valgrind
 * or another libc. It takes the loader's lock too.
 */
bool rgc_allocator_bypasses_libc(void);

/* Where rgc_object_at() takes the loader's lock, these keep a fork from meeting it held. */
void rgc_object_install_fork_handlers(void);
