/* SPDX-License-Identifier: BSD-2-Clause */
/* The device that memory is registered with. */
#ifndef NIC_H
#define NIC_H

#include <stdbool.h>

#include <regcache.h>

/* The first verbs device, if it is wanted and there is one; else a backend that makes up keys. */
int nic_open(bool want_verbs, struct regcache_backend *backend);
/* After the cache is closed. */
void nic_close(void);

#endif
