/* SPDX-License-Identifier: BSD-2-Clause */
#include "endpoint.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define QUIET_MS 100

enum op {
	OP_READ,
	OP_WRITE, /* a packet of data follows */
	OP_REPLY, /* so does one here, for a read that was allowed */
};

struct header {
	uint32_t op;
	int32_t status;
	uint64_t len;
	struct mr_remote remote;
};

struct transfer {
	struct header request;
	const struct regcache_region *mr;
	uintptr_t addr;
	int status;
};

static void disconnect(struct endpoint *ep, int err)
{
	ep->error = err;
	shutdown(ep->wire, SHUT_RDWR);
	pthread_cond_broadcast(&ep->changed);
}

/* With the data at `addr`, if there is an `mr`. */
static int send_message(struct endpoint *ep, const struct header *header,
			const struct regcache_region *mr, uintptr_t addr)
{
	if (send(ep->wire, header, sizeof(*header), MSG_NOSIGNAL) < 0)
		return -errno;
	return mr ? nic_send(&ep->domain->nic, ep->wire, mr, addr, header->len) : 0;
}

/* The target. Its reference keeps the pages pinned whatever the application does meanwhile. */
static int serve(struct endpoint *ep, const struct header *request)
{
	const bool writes = request->op == OP_WRITE;
	struct header reply = { .op = OP_REPLY, .status = -EMSGSIZE, .len = request->len };
	const struct regcache_region *mr = NULL;
	uintptr_t addr = 0;
	char dropped;
	int err = 0;

	if (request->len <= ENDPOINT_MAX_LEN)
		reply.status = mr_for_peer(ep->domain, request->remote, request->len,
					   writes ? REGCACHE_REMOTE_WRITE : REGCACHE_REMOTE_READ,
					   &mr, &addr);
	if (writes && mr)
		err = nic_receive(&ep->domain->nic, ep->wire, mr, addr, request->len);
	else if (writes && recv(ep->wire, &dropped, 1, 0) < 0)
		err = -errno;
	if (!err)
		err = send_message(ep, &reply, writes ? NULL : mr, addr);
	mr_close(ep->domain, mr);
	return err;
}

static int complete(struct endpoint *ep, const struct header *reply)
{
	struct transfer *transfer = ep->pending;

	if (!transfer)
		return -EPROTO;
	if (transfer->request.op == OP_READ && !reply->status) {
		int err = nic_receive(&ep->domain->nic, ep->wire, transfer->mr, transfer->addr,
				      transfer->request.len);

		if (err)
			return err;
	}
	transfer->status = reply->status;
	ep->pending = NULL;
	pthread_cond_broadcast(&ep->changed);
	return 0;
}

/* Without the lock. Hits and puts deregister nothing, so a quiet spell is the time for that. */
static int wait_for_header(struct endpoint *ep, struct header *header)
{
	struct pollfd wire = { .fd = ep->wire, .events = POLLIN };

	while (poll(&wire, 1, QUIET_MS) <= 0)
		domain_release_dead(ep->domain);
	if (recv(ep->wire, header, sizeof(*header), 0) != sizeof(*header))
		return -ECONNRESET;
	return header->op <= OP_REPLY ? 0 : -EPROTO;
}

static void *make_progress(void *arg)
{
	struct endpoint *ep = arg;
	struct header header;
	int err;

	do {
		err = wait_for_header(ep, &header);
		pthread_mutex_lock(&ep->domain->lock);
		if (!err)
			err = header.op == OP_REPLY ? complete(ep, &header) : serve(ep, &header);
		if (err)
			disconnect(ep, err);
		pthread_mutex_unlock(&ep->domain->lock);
	} while (!err);
	return NULL;
}

static int post_and_wait(struct endpoint *ep, struct transfer *transfer)
{
	const struct header *request = &transfer->request;
	int err;

	while (ep->pending && !ep->error)
		pthread_cond_wait(&ep->changed, &ep->domain->lock);
	if (ep->error)
		return ep->error;
	err = send_message(ep, request, request->op == OP_WRITE ? transfer->mr : NULL,
			   transfer->addr);
	if (err)
		disconnect(ep, err);
	ep->pending = transfer;
	while (ep->pending == transfer && !ep->error)
		pthread_cond_wait(&ep->changed, &ep->domain->lock);
	if (ep->pending != transfer)
		return transfer->status;
	ep->pending = NULL;
	return ep->error;
}

static int initiate(struct endpoint *ep, enum op op, const void *buf, size_t len,
		    struct mr_remote remote)
{
	struct transfer transfer = {
		.request = { .op = op, .len = len, .remote = remote },
		.addr = (uintptr_t)buf,
	};
	int err;

	if (len > ENDPOINT_MAX_LEN)
		return -EMSGSIZE;
	pthread_mutex_lock(&ep->domain->lock);
	err = mr_for_buffer(ep->domain, buf, len, op == OP_READ ? REGCACHE_LOCAL_WRITE : 0,
			    &transfer.mr);
	if (!err) {
		err = post_and_wait(ep, &transfer);
		mr_close(ep->domain, transfer.mr);
	}
	pthread_mutex_unlock(&ep->domain->lock);
	return err;
}

int endpoint_read(struct endpoint *ep, void *buf, size_t len, struct mr_remote from)
{
	return initiate(ep, OP_READ, buf, len, from);
}

int endpoint_write(struct endpoint *ep, const void *buf, size_t len, struct mr_remote to)
{
	return initiate(ep, OP_WRITE, buf, len, to);
}

int endpoint_open(struct endpoint *ep, struct domain *domain, int wire)
{
	int err;

	*ep = (struct endpoint){ .domain = domain, .wire = wire };
	pthread_cond_init(&ep->changed, NULL);
	err = pthread_create(&ep->progress, NULL, make_progress, ep);
	if (err)
		pthread_cond_destroy(&ep->changed);
	return -err;
}

void endpoint_close(struct endpoint *ep)
{
	shutdown(ep->wire, SHUT_RDWR);
	pthread_join(ep->progress, NULL);
	pthread_cond_destroy(&ep->changed);
	close(ep->wire);
}
