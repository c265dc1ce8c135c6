/* SPDX-License-Identifier: BSD-2-Clause */
/* What a patched GOT entry leads to: a report, and then the function that it led to before. */
#pragma once

#include "base/base.h"

#define RGC_DETOURS 64

/* Every copy of the library has an ELF note of this owner, with the offset to its `rgc_detours`. */
#define RGC_DETOUR_NOTE "regcache-detours-1"

enum rgc_call_kind {
	RGC_CALL_INT,	/* a system call's wrapper that returns an int */
	RGC_CALL_LONG,	/* one that returns a pointer or a size */
	RGC_CALL_ERRNO, /* one that returns an errno */
	RGC_CALL_SYSCALL,
	RGC_CALL_BRK,
	RGC_CALL_SBRK,
	RGC_CALL_FREE,	  /* the block in its first argument goes */
	RGC_CALL_REALLOC, /* or may go */
	RGC_CALL_TRIM,
	RGC_CALL_THREAD,
};

struct rgc_import {
	const char *name;
	enum rgc_call_kind kind;
	long nr;
};

/* Other copies of the library read this, so it never changes. Nor does a detour that is in use. */
struct rgc_detour {
	_Atomic uintptr_t code; /* 0: not in use, nor is any that follows */
	uintptr_t next;
};

extern RGC_HIDDEN struct rgc_detour rgc_detours[RGC_DETOURS];

/* While this is off, detours only pass calls on. */
void rgc_detours_report(bool on);

/* The functions to divert, then NULL. */
const struct rgc_import *rgc_import_at(size_t index);

/*
 * The code of a detour to `next`, or 0 if none is left. `block_size` is the malloc_usable_size()
 * that goes with a function that frees. Serialised by the caller.
 */
uintptr_t rgc_detour_to(const struct rgc_import *import, uintptr_t next, uintptr_t block_size);

/* Whether calls to free() and realloc() by name reach a detour. */
bool rgc_detours_see_frees(void);
