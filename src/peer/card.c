/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/card.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CARD_MAGIC UINT32_C(0x50434752)
#define CARD_VERSION 1

_Static_assert(sizeof(struct rgc_card) == sizeof(struct regcache_peer_card), "a card's size");

/* FNV-1a. It guards against accidents; a card is no credential. */
static uint64_t digest(const void *data, size_t len)
{
	const unsigned char *bytes = data;
	uint64_t sum = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < len; i++)
		sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
	return sum;
}

static uint64_t boot_id(void)
{
	char text[64];

	if (rgc_read_text("/proc/sys/kernel/random/boot_id", text, sizeof(text)) || !text[0])
		return 0; /* a container may have masked it */
	return digest(text, strlen(text));
}

static bool differ(uint64_t theirs, uint64_t ours)
{
	return theirs && ours && theirs != ours;
}

void rgc_card_describe_self(struct rgc_card *card)
{
	card->boot = boot_id();
	card->pid_ns = rgc_proc_namespace("pid");
	card->user_ns = rgc_proc_namespace("user");
	card->time_ns = rgc_proc_namespace("time");
	card->pid = getpid();
	card->start_time = rgc_proc_start_time(card->pid);
	card->uid = geteuid();
	card->dumpable = prctl(PR_GET_DUMPABLE) == 1;
	card->top = rgc_proc_top();
}

void rgc_card_encode(struct rgc_card *card, struct regcache_peer_card *blob)
{
	card->magic = CARD_MAGIC;
	card->version = CARD_VERSION;
	card->checksum = digest(card, offsetof(struct rgc_card, checksum));
	memcpy(blob, card, sizeof(*blob));
}

int rgc_card_decode(const struct regcache_peer_card *blob, struct rgc_card *card)
{
	memcpy(card, blob, sizeof(*card));
	if (card->checksum != digest(card, offsetof(struct rgc_card, checksum)) ||
	    card->magic != CARD_MAGIC)
		return -EBADMSG;
	if (card->version != CARD_VERSION)
		return -EPROTONOSUPPORT;
	return differ(card->boot, boot_id()) ? -EREMOTE : 0;
}

bool rgc_card_pid_is_ours(const struct rgc_card *card)
{
	return !differ(card->pid_ns, rgc_proc_namespace("pid"));
}

bool rgc_card_pid_was_reused(const struct rgc_card *card)
{
	/* Start times are shifted by the reader's time namespace. */
	return rgc_card_pid_is_ours(card) && card->time_ns == rgc_proc_namespace("time") &&
	       differ(card->start_time, rgc_proc_start_time(card->pid));
}
