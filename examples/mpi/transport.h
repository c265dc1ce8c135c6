/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What lies under MPI_Send() and MPI_Recv(). Short messages travel with their header. For the
 * rest, the sender says where the data is, and the receiver fetches it in a single copy:
 *
 *	sender					receiver
 *	get the key (unless on one node)
 *	offer: length, address, key	--->
 *						regcache_peer_read(), or an RDMA read
 *					<---	finish: status
 *	put the key
 *
 * Calls block, and return 0 or a negative error that fi_strerror() knows.
 */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include <stdbool.h>

#include <regcache/peer.h>

#include "job.h"
#include "link.h"

#define TRANSPORT_EAGER_MAX 1024

enum route {
	ROUTE_EAGER,
	ROUTE_PEER,
	ROUTE_FABRIC,
	ROUTES
};

struct remote {
	fi_addr_t addr;
	struct regcache_peer *peer; /* NULL if we cannot copy from it */
	bool copies_from_us;
};

struct transport {
	struct job *job;
	struct link link;
	struct remote remotes[JOB_MAX_RANKS];
	unsigned long received[ROUTES]; /* messages, by how they came */
};

/* Every rank calls these together. Ranks with the same `node` share a machine. */
int transport_open(struct transport *transport, struct job *job, const char *provider, int node);
int transport_close(struct transport *transport);

int transport_send(struct transport *transport, int dest, uint32_t tag, const void *buf,
		   size_t len);
/* -FI_ETRUNC, and the message is dropped, if it is longer than `room`. */
int transport_recv(struct transport *transport, int source, uint32_t tag, void *buf, size_t room,
		   size_t *len);

#endif
