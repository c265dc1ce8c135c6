/* SPDX-License-Identifier: BSD-2-Clause */
/* Moves bytes between registered buffers, as a NIC would. */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include <stdbool.h>

#include <regcache.h>

enum {
	TRANSPORT_MAX_LEN = 256 * 1024
};

struct transport;

/*
 * Fills in the backend to register with: io_uring's, or with `pinned` false, shm keys. Returns 0
 * or a negative errno, as do the others.
 */
int transport_open(bool pinned, struct regcache_backend *backend, struct transport **transport);
/* After the cache that used its backend has been closed. */
void transport_close(struct transport *transport);

/* True where the kernel lets this user register only about the memlock limit each second. */
bool transport_is_throttled(const struct transport *transport);

int transport_send(struct transport *transport, const struct regcache_region *region, void *buffer,
		   size_t len);
/* Each send must be received before the next. */
int transport_receive(struct transport *transport, const struct regcache_region *region,
		      void *buffer, size_t len);

#endif
