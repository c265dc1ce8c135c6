/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Four ranks, which pretend to be on two nodes, exchange messages of many sizes in every pairing
 * and check each byte. Like any MPI program, they give back and reuse buffers as they please.
 *
 *	mpi-transport [PROVIDER]	tcp (the default), verbs, ...
 */
#include <inttypes.h>
#include <stdio.h>

#include "transport.h"

#define RANKS 4
#define RANKS_PER_NODE 2
#define ROUNDS 4U
#define ROUNDS_PER_MAPPING 2U
#define ROOM ((size_t)512 * 1024)
/* Buffers start in the middle of a page, and so of their region. */
#define SKEW 72

static const size_t sizes[] = { ROOM - SKEW, 0, TRANSPORT_EAGER_MAX, TRANSPORT_EAGER_MAX + 1,
				70000 };

static unsigned seed_of(int source, int dest, uint32_t tag)
{
	return (tag * RANKS + (unsigned)source) * RANKS + (unsigned)dest;
}

/* Both calls block, so the lower rank sends first. */
static void exchange(struct transport *transport, int other, uint32_t tag, char *out, char *in,
		     size_t len)
{
	int rank = transport->job->rank;
	size_t got = 0;

	job_fill(out, len, seed_of(rank, other, tag));
	if (rank < other)
		MUST(transport_send(transport, other, tag, out, len));
	MUST(transport_recv(transport, other, tag, in, ROOM - SKEW, &got));
	if (rank > other)
		MUST(transport_send(transport, other, tag, out, len));
	MUST(got == len ? 0 : -FI_EMSGSIZE);
	job_verify(in, len, seed_of(other, rank, tag));
}

static void report(struct transport *transport)
{
	struct regcache_stats stats = { .size = sizeof(stats) };

	MUST(regcache_read_stats(transport->link.cache, &stats));
	printf("rank %d: checked eager=%lu peer=%lu fabric=%lu; hits=%" PRIu64 " misses=%" PRIu64
	       "\n",
	       transport->job->rank, transport->received[ROUTE_EAGER],
	       transport->received[ROUTE_PEER], transport->received[ROUTE_FABRIC], stats.hits,
	       stats.misses);
}

static int run_rank(struct job *job, const char *provider)
{
	struct transport transport;
	char *out = NULL, *in = NULL;
	uint32_t tag = 0;

	MUST(transport_open(&transport, job, provider, job->rank / RANKS_PER_NODE));
	for (unsigned round = 0; round < ROUNDS; round++) {
		if (round % ROUNDS_PER_MAPPING == 0) {
			out = job_map(out, ROOM);
			in = job_map(in, ROOM);
		}
		for (int step = 1; step < RANKS; step++)
			for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
				exchange(&transport, job->rank ^ step, tag++, out + SKEW, in + SKEW,
					 sizes[i]);
	}
	report(&transport);
	MUST(transport_close(&transport));
	return 0;
}

int main(int argc, char **argv)
{
	return job_main(argc, argv, RANKS, run_rank);
}
