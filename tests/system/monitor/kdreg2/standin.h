/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for the kdreg2 kernel module. The linker sends it the library's system calls, and the
 * changes that a test makes through check/call.h, ftruncate() and fallocate(). It sees no others,
 * such as io_uring's. Where /dev/kdreg2 exists it steps aside.
 */
#ifndef KDREG2_STANDIN_H
#define KDREG2_STANDIN_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum kdreg2_delay {
	KDREG2_PROMPT,
	KDREG2_LATE_IF_HOOKED, /* every fourth change by libc waits until the next watch is made */
	KDREG2_LATE,	       /* every change waits for kdreg2_catch_up() */
};

extern struct kdreg2_standin {
	/* For a test to set */
	_Atomic enum kdreg2_delay delay;
	atomic_int open_error, setup_error;
	atomic_size_t room;  /* ENOSPC at so many watches; 0: at the size of the table */
	uint64_t version;    /* 0: the one that it imitates */
	unsigned deaf_opens; /* so many of the next opens never fire a watch */
	bool sees_allocator; /* the hooks count under a sanitizer too; true at first */
	void (*on_move)(void *from, size_t len); /* runs just after the table has been moved */

	/* For a test to read */
	atomic_ulong watches, overflows, refusals; /* standing; lost events; EBADFs */
} kdreg2_standin;

bool kdreg2_is_real(void);
/* Opens the device, as another library would, and makes its table. */
int kdreg2_open_another(void);
void kdreg2_catch_up(void);
/* Call it just before a pin for writing, which replaces the zero page and shared copies. */
void kdreg2_before_pin(const void *addr, size_t len);

#endif
