/* SPDX-License-Identifier: BSD-2-Clause */
/* A real second process that owns memory, and does with it what a test tells it to. */
#ifndef OWNER_H
#define OWNER_H

#include "support.h"

#include <regcache/peer.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_WRITE (REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE)
#define EXIT_SKIP 77
#define DEFAULTS ((struct regcache_peer_config){ 0 })

struct owner {
	pid_t pid;
	int socket;
	struct regcache_peer_card card;
};

/* Goes to the owner and comes back. */
struct job {
	uintptr_t addr;
	size_t len;
	uint64_t seed;
	uint32_t flags;
	struct regcache_peer_card card;
};

/* The method under test, from the command line. It decides what owner_map() maps. */
extern uint32_t method;
void choose_method(const char *name);
/* A cmocka setup. */
int need_method(void **state);

/* `prepare`, if any, runs in the new process before it makes its card. */
struct owner owner_start_as(void (*prepare)(void), uint32_t card_flags);
struct owner owner_start(void);
void owner_stop(struct owner *owner);
/* Returns once the owner has become another program. */
void owner_exec(struct owner *owner, bool from_thread);
/* Only a thread other than the main one makes cards in this owner. */
struct owner owner_start_threaded(void);

void owner_begin(struct owner *owner, void (*work)(struct job *), struct job job);
bool owner_is_busy(struct owner *owner);
struct job owner_finish(struct owner *owner);
struct job owner_run(struct owner *owner, void (*work)(struct job *), struct job job);

/* Jobs. With an address, they map over what is there; with a seed, they fill in its pattern. */
void job_map_private(struct job *job);
void job_map_exported(struct job *job);
void job_use_stack(struct job *job);
void job_make_card(struct job *job);

/* Memory that `method` can reach. */
uintptr_t owner_map(struct owner *owner, uintptr_t at, size_t len, uint64_t seed);
void owner_unmap(struct owner *owner, uintptr_t addr, size_t len);
/* Fails unless the owner's range holds the pattern of `seed`. */
void owner_expect(struct owner *owner, uintptr_t addr, size_t len, uint64_t seed);

struct regcache_peer *open_peer(const struct owner *owner, struct regcache_peer_config config);
/* Closes the peer and stops its owner. */
void part(struct owner *owner, struct regcache_peer *peer);

/* A pattern that differs by seed and by offset. */
void fill(void *to, size_t len, uint64_t seed);
bool matches(const void *at, size_t len, uint64_t seed, size_t offset);
/* Fails unless a read of the range gives the pattern. */
void expect_read(struct regcache_peer *peer, uintptr_t addr, size_t len, uint64_t seed);
/* Fails unless opening and trying both give `err`, and the reason and remedy have these words. */
void expect_refusal(const struct regcache_peer_card *card, uint32_t tried, int err,
		    const char *reason, const char *remedy);

/* Address space that nothing else will take, here or in owners that start later. */
uintptr_t reserve(size_t len);
/* The size of all shared mappings in this process, which attachments are. */
size_t shared_bytes(void);
int open_descriptors(void);
/* Runs `body` in a child, where a failed assertion aborts. Returns its wait status. */
int in_child(void (*body)(void *), void *arg);
/* Drops root for `uid`, and stays dumpable. */
void become(uid_t uid);

#endif
