/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport.h"

#include <stdio.h>
#include <string.h>

#define FINISH_BIT (UINT64_C(1) << 48)

/* What a rank publishes at the start. */
struct greeting {
	int node;
	struct link_name name;
	struct regcache_peer_card card;
};

struct offer {
	uint64_t route;
	struct link_window window;		 /* on the peer route, a plain address */
	unsigned char data[TRANSPORT_EAGER_MAX]; /* sent only on the eager route */
};

static uint64_t wire_tag(int source, uint32_t tag)
{
	return (uint64_t)source << 32 | tag;
}

/* A refusal (from Yama, or a container's wall) is not fatal: the fabric serves that pair. */
static void open_peer(struct transport *transport, int rank, const struct regcache_peer_card *card)
{
	/* These two reach any buffer; the third method, only memory that was exported. */
	int ret = regcache_peer_open(card, REGCACHE_PEER_XPMEM | REGCACHE_PEER_CMA,
				     &transport->remotes[rank].peer);

	if (ret)
		fprintf(stderr, "rank %d cannot copy from rank %d (%s); using the fabric\n",
			transport->job->rank, rank, strerror(-ret));
}

/* A sender must know whether to get a key, so each rank tells whom it can copy from. */
static void agree_on_routes(struct transport *transport)
{
	struct job *job = transport->job;
	bool mine[JOB_MAX_RANKS] = { false }, all[JOB_MAX_RANKS][JOB_MAX_RANKS];

	for (int rank = 0; rank < job->size; rank++)
		mine[rank] = transport->remotes[rank].peer;
	job_allgather(job, mine, sizeof(mine), all);
	for (int rank = 0; rank < job->size; rank++)
		transport->remotes[rank].copies_from_us = all[rank][job->rank];
}

int transport_open(struct transport *transport, struct job *job, const char *provider, int node)
{
	struct regcache_config config = { .size = sizeof(config),
					  .name = "mpi",
					  .flags = REGCACHE_FI_ENV };
	struct greeting mine = { .node = node }, all[JOB_MAX_RANKS];
	int ret;

	*transport = (struct transport){ .job = job };
	ret = link_open(&transport->link, provider, LINK_MR_MODES, &config);
	if (ret)
		return ret;
	ret = link_name(&transport->link, &mine.name);
	/* Ranks are siblings, and Yama's default keeps those apart unless they agree. */
	if (!ret)
		ret = regcache_peer_make_card(REGCACHE_PEER_ALLOW_PTRACE, &mine.card);
	if (ret)
		goto fail;

	job_allgather(job, &mine, sizeof(mine), all);
	for (int rank = 0; rank < job->size; rank++) {
		ret = link_connect(&transport->link, &all[rank].name,
				   &transport->remotes[rank].addr);
		if (ret)
			goto fail;
	}
	for (int rank = 0; rank < job->size; rank++)
		if (rank != job->rank && all[rank].node == node)
			open_peer(transport, rank, &all[rank].card);
	agree_on_routes(transport);
	return 0;
fail:
	link_close(&transport->link);
	return ret;
}

int transport_close(struct transport *transport)
{
	job_barrier(transport->job);
	for (int rank = 0; rank < transport->job->size; rank++)
		if (transport->remotes[rank].peer)
			regcache_peer_close(transport->remotes[rank].peer);
	return link_close(&transport->link);
}

static int offer_and_wait(struct transport *transport, int dest, uint32_t tag,
			  const struct offer *offer)
{
	int32_t status;
	int ret =
		link_send(&transport->link, transport->remotes[dest].addr,
			  wire_tag(transport->job->rank, tag), offer, offsetof(struct offer, data));

	if (!ret)
		ret = link_recv(&transport->link, FINISH_BIT | wire_tag(dest, tag), &status,
				sizeof(status));
	return ret ? ret : status;
}

int transport_send(struct transport *transport, int dest, uint32_t tag, const void *buf, size_t len)
{
	struct link *link = &transport->link;
	const struct regcache_region *region;
	struct offer offer;
	int ret;

	if (dest < 0 || dest >= transport->job->size || dest == transport->job->rank)
		return -FI_EINVAL;
	offer.window = (struct link_window){ .addr = (uintptr_t)buf, .len = len };

	if (len <= TRANSPORT_EAGER_MAX) {
		offer.route = ROUTE_EAGER;
		if (len)
			memcpy(offer.data, buf, len);
		return link_send(link, transport->remotes[dest].addr,
				 wire_tag(transport->job->rank, tag), &offer,
				 offsetof(struct offer, data) + len);
	}
	if (transport->remotes[dest].copies_from_us) {
		offer.route = ROUTE_PEER;
		return offer_and_wait(transport, dest, tag, &offer);
	}

	/* The application may have freed this buffer since the last send. The cache knows. */
	offer.route = ROUTE_FABRIC;
	ret = link_expose(link, buf, len, REGCACHE_REMOTE_READ, &region, &offer.window);
	if (ret)
		return ret;
	ret = offer_and_wait(transport, dest, tag, &offer);
	regcache_put(link->cache, region);
	return ret;
}

static int fetch(struct transport *transport, const struct remote *remote,
		 const struct offer *offer, void *buf, size_t room)
{
	const struct link_window *window = &offer->window;

	if (window->len > room)
		return -FI_ETRUNC;
	if (offer->route == ROUTE_FABRIC)
		return link_read(&transport->link, remote->addr, buf, window);
	if (offer->route == ROUTE_PEER)
		return regcache_peer_read(remote->peer, buf, window->addr, window->len, NULL);
	if (offer->route != ROUTE_EAGER || window->len > sizeof(offer->data))
		return -FI_EINVAL;
	if (window->len)
		memcpy(buf, offer->data, window->len);
	return 0;
}

int transport_recv(struct transport *transport, int source, uint32_t tag, void *buf, size_t room,
		   size_t *len)
{
	struct offer offer;
	int32_t status;
	int ret;

	if (source < 0 || source >= transport->job->size || source == transport->job->rank)
		return -FI_EINVAL;
	ret = link_recv(&transport->link, wire_tag(source, tag), &offer, sizeof(offer));
	if (ret)
		return ret;

	status = fetch(transport, &transport->remotes[source], &offer, buf, room);
	/* Even after a failure: the sender holds its buffer until it hears from us. */
	if (offer.route != ROUTE_EAGER)
		ret = link_send(&transport->link, transport->remotes[source].addr,
				FINISH_BIT | wire_tag(transport->job->rank, tag), &status,
				sizeof(status));
	if (status || ret)
		return status ? status : ret;
	transport->received[offer.route]++;
	*len = offer.window.len;
	return 0;
}
