/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two processes and one copy. The owner sends its card and two addresses down a socket; its peer
 * reads an ordinary buffer, and answers through a mapping of one from regcache_peer_alloc().
 */
#include <regcache/peer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT_SIZE 64

struct offer {
	struct regcache_peer_card card;
	uintptr_t question, answer;
};

static void must(int err, const char *what)
{
	if (err) {
		fprintf(stderr, "%s: %s\n", what, strerror(-err));
		exit(1);
	}
}

static int run_owner(int socket)
{
	char question[TEXT_SIZE] = "How many copies?", finished;
	struct offer offer;
	void *answer;

	/* Under Yama scope 1 only an ancestor may use CMA, unless REGCACHE_PEER_ALLOW_PTRACE is
	 * set. */
	must(regcache_peer_make_card(0, &offer.card), "make a card");
	must(regcache_peer_alloc(TEXT_SIZE, 0, &answer), "allocate");
	offer.question = (uintptr_t)question;
	offer.answer = (uintptr_t)answer;
	if (write(socket, &offer, sizeof(offer)) != sizeof(offer) ||
	    read(socket, &finished, 1) != 1)
		return 1;
	printf("owner: the peer wrote \"%s\"\n", (const char *)answer);
	must(regcache_peer_free(answer), "free");
	return 0;
}

static void list_methods(const struct regcache_peer_card *card)
{
	for (uint32_t method = REGCACHE_PEER_XPMEM; method <= REGCACHE_PEER_FD; method <<= 1) {
		struct regcache_peer_method_info info = { .size = sizeof(info) };

		if (regcache_peer_try(card, method, &info))
			printf("peer: no %s: %s; %s\n", info.name, info.reason, info.remedy);
		else
			printf("peer: %s works\n", info.name);
	}
}

static int run_peer(int socket)
{
	const struct regcache_peer_mapping *mapping;
	struct regcache_peer *peer;
	char question[TEXT_SIZE];
	struct offer offer;
	void *answer;
	int err;

	if (read(socket, &offer, sizeof(offer)) != sizeof(offer))
		return 1;
	list_methods(&offer.card);
	must(regcache_peer_open(&offer.card, 0, &peer), "open the card");

	err = regcache_peer_read(peer, question, offer.question, TEXT_SIZE, NULL);
	if (err)
		printf("peer: cannot read the owner's stack: %s\n", strerror(-err));
	else
		printf("peer: the owner's stack says \"%s\"\n", question);

	must(regcache_peer_map(peer, offer.answer, TEXT_SIZE, REGCACHE_REMOTE_WRITE, &answer,
			       &mapping),
	     "map");
	snprintf(answer, TEXT_SIZE, "One.");
	regcache_peer_unmap(peer, mapping);
	must(regcache_peer_close(peer), "close");
	fflush(stdout);
	return write(socket, "", 1) != 1;
}

int main(void)
{
	int ends[2], status;
	pid_t owner;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || (owner = fork()) < 0) {
		perror("start the owner");
		return 1;
	}
	close(ends[owner ? 1 : 0]);
	if (!owner)
		return run_owner(ends[1]);
	return run_peer(ends[0]) || waitpid(owner, &status, 0) != owner || status;
}
