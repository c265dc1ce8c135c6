/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint reads and writes one peer's memory. Its progress thread serves that peer in turn. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include "mr.h"

/* A request and a reply always fit the socket together, so no send waits with the lock held. */
#define ENDPOINT_MAX_LEN ((size_t)32 << 10)

struct endpoint {
	struct domain *domain;
	int wire;
	pthread_t progress;

	/* Under the domain's lock */
	struct transfer *pending; /* one at a time */
	int error;		  /* why the connection has ended */
	pthread_cond_t changed;
};

/* `wire` is a connected SOCK_SEQPACKET socket. On success it is the endpoint's. */
int endpoint_open(struct endpoint *ep, struct domain *domain, int wire);
void endpoint_close(struct endpoint *ep);

/*
 * For any thread, and `buf` need not be registered. They return when the transfer is over. A peer
 * that refuses it gives the error of regcache_get_key().
 */
int endpoint_read(struct endpoint *ep, void *buf, size_t len, struct mr_remote from);
int endpoint_write(struct endpoint *ep, const void *buf, size_t len, struct mr_remote to);

#endif
