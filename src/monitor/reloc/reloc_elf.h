/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a loaded object's dynamic section. The object must not be unloaded meanwhile. */
#pragma once

#include <link.h>

#include "base/base.h"

struct rgc_elf {
	const struct dl_phdr_info *info;
	struct rgc_range extent;
	struct rgc_range relro; /* the pages that the loader makes read-only when it has done */
	const ElfW(Sym) * symbols;
	const char *strings;
	const uint32_t *gnu_hash, *hash;
	const ElfW(Rela) * relocations[2];
	size_t relocation_bytes[2];
	const struct r_debug *debug; /* only the program has it */
};

enum rgc_slot_kind {
	RGC_SLOT_CALL,	  /* the PLT jumps through it, and it may be bound at its first use */
	RGC_SLOT_ADDRESS, /* another entry of the GOT */
	RGC_SLOT_VARIABLE /* the object's own pointer, which it may change */
};

/* A word that the loader fills with a symbol's address. */
struct rgc_slot {
	uintptr_t *at;
	const char *name;
	enum rgc_slot_kind kind;
};

struct rgc_elf rgc_elf_read(const struct dl_phdr_info *info);
/* `*cursor` starts at 0. False when there are no more. */
bool rgc_elf_next_slot(const struct rgc_elf *elf, size_t *cursor, struct rgc_slot *slot);

/* The address of the object's own function of that name, or 0. */
uintptr_t rgc_elf_definition(const struct rgc_elf *elf, const char *name);
/* The PLT entry that a position-dependent program uses as that function's address, or 0. */
uintptr_t rgc_elf_stand_in(const struct rgc_elf *elf, const char *name);
/* The contents of that owner's next note after `previous` (NULL at first), or NULL. */
const void *rgc_elf_note(const struct rgc_elf *elf, const char *owner, const void *previous);
