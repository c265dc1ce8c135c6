/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Before Linux 6.11, finding one VMA means reading the list of all that precede it. Where that has
 * proved slow, private anonymous VMAs are guessed instead, from one copy of the list and from the
 * mappings that the hooks have seen since. A guess is confirmed after its registration.
 */
#pragma once

#include "os/vma.h"

/* Safe inside a hook. `plain`: it may be private, anonymous and accessible. */
void rgc_guess_note_mapping(struct rgc_range range, bool plain);

/* These need the watch set's lock. */

/* Takes note of a real query's result, and copies the list if that is called for. */
void rgc_guess_note_query(const struct rgc_vma *vma);
/* A registered file mapping might merge with the next, and so pass for anonymous. */
void rgc_guess_give_up(void);
bool rgc_guess_vma(uintptr_t addr, struct rgc_vma *vma);
/* True if the range, which has just been registered, lies in one private anonymous VMA. */
bool rgc_guess_confirm(struct rgc_range range);
