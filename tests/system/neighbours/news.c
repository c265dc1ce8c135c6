/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdatomic.h>
#include <stdint.h>

#include "neighbour.h"

static _Atomic uintptr_t awaited;
static atomic_bool heard;

bool await_news(void *buf, size_t len)
{
	(void)len;
	awaited = (uintptr_t)buf;
	heard = false;
	return true;
}

bool had_news(void *buf, size_t len)
{
	(void)buf;
	(void)len;
	return heard;
}

void heard_of(const void *addr, size_t len)
{
	if (awaited - (uintptr_t)addr < len)
		heard = true;
}
