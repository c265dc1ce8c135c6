/* SPDX-License-Identifier: BSD-2-Clause */
/* What crosses between a process and version 0.4 of the kdreg2 kernel module. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define RGC_KDREG2_PATH "/dev/kdreg2"
#define RGC_KDREG2_SERIES 0x4 /* the version, less its lowest byte */

/* The module maps this and the table read-only, and unmaps both addresses at the last close. */
struct rgc_kdreg2_status {
	uint64_t version, capacity;
	uint64_t unread_events, events, watches;
	uint64_t table; /* the address of `capacity` words of 32 bits */
};

struct rgc_kdreg2_setup {
	uint64_t capacity;
	uint64_t status; /* out: its address */
};

/* A watch stands for as long as the table's word at `index` is `generation`. */
struct rgc_kdreg2_ticket {
	uint64_t cookie; /* ours to choose */
	uint64_t index;
	uint32_t generation, padding;
};

struct rgc_kdreg2_watch {
	uint64_t addr, len;
	struct rgc_kdreg2_ticket ticket; /* out, but for the cookie */
};

#define RGC_KDREG2_SET_UP _IOWR('k', 1, struct rgc_kdreg2_setup)
#define RGC_KDREG2_WATCH _IOWR('k', 2, struct rgc_kdreg2_watch)
#define RGC_KDREG2_UNWATCH _IOW('k', 3, struct rgc_kdreg2_ticket)
#define RGC_KDREG2_DROP_EVENTS _IO('k', 5)
