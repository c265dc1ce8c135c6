/* SPDX-License-Identifier: BSD-2-Clause */
/* The kdreg2 module's descriptor and table. One thread at a time, but for rgc_kdreg2_word(). */
#pragma once

#include "base/base.h"
#include "monitor/kdreg2/interface.h"

/* How many watches may stand at once. */
#define RGC_KDREG2_WATCHES 65536u

/* Returns 0, or a negative errno and the reason. */
int rgc_kdreg2_open(char *why, size_t size);
void rgc_kdreg2_close(void);
/* In a forked child, to which the module refuses its parent's descriptor. */
void rgc_kdreg2_disown(void);

/* Fills in the ticket, whose cookie is set. -EBADF: the host has closed the descriptor. */
int rgc_kdreg2_add(struct rgc_range range, struct rgc_kdreg2_ticket *ticket);
void rgc_kdreg2_remove(const struct rgc_kdreg2_ticket *ticket);

/* For the index of any ticket that there has ever been. Any thread may ask, at any time. */
uint32_t rgc_kdreg2_word(uint32_t index);
