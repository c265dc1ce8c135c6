/* SPDX-License-Identifier: BSD-2-Clause */
/* What a card says, and whether it can be believed. */
#pragma once

#include <regcache/peer.h>

#include "peer/proc.h"

/* Every version keeps `magic` and `version` first and `checksum` last. */
struct rgc_card {
	uint32_t magic;
	uint32_t version;
	uint64_t boot;
	uint64_t pid_ns, user_ns, time_ns; /* 0: unknown */
	uint64_t start_time;
	int32_t pid;
	uint32_t uid;
	/* A random word that only this run of this program holds, and where. */
	uint64_t nonce, nonce_addr;
	uint64_t top;		   /* the end of the highest mapping */
	int64_t segment;	   /* XPMEM's name for the address space, or a negative errno */
	struct rgc_file directory; /* its fd is a negative errno if there is none */
	uint32_t flags;
	uint32_t dumpable;
	uint64_t spare;
	uint64_t checksum;
};

/* Fills in who and where this process is. */
void rgc_card_describe_self(struct rgc_card *card);
void rgc_card_encode(struct rgc_card *card, struct regcache_peer_card *blob);
/* -EBADMSG, -EPROTONOSUPPORT or -EREMOTE. */
int rgc_card_decode(const struct regcache_peer_card *blob, struct rgc_card *card);
/* Whether the card's pid means the same process to us. */
bool rgc_card_pid_is_ours(const struct rgc_card *card);
/* True only if /proc shows that a younger process has the pid. */
bool rgc_card_pid_was_reused(const struct rgc_card *card);
