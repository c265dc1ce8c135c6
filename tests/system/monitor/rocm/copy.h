/* SPDX-License-Identifier: BSD-2-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

int copy_open(void);
/* A get and a put. 0 if the get failed. */
uint64_t copy_key_of(const void *addr, size_t len);
int copy_close(void);
