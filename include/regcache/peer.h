/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peer memory: single-copy transfers between processes on one machine.
 *
 * The owner of the memory makes a card and sends it to its peers by any means. A peer opens the
 * card, and then reads, writes or maps the owner's memory by the owner's addresses.
 */
#ifndef REGCACHE_PEER_H
#define REGCACHE_PEER_H

#include <regcache.h>

#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct regcache_peer;
struct regcache_peer_mapping;

/* Opaque and versioned. Good until its maker exits or execs; a forked child makes its own. */
struct regcache_peer_card {
	uint64_t words[16];
};

/* Methods. Where a set of them is asked for, 0 means all. */
enum {
	REGCACHE_PEER_XPMEM = 1 << 0, /* maps any range; a bad one raises SIGBUS */
	REGCACHE_PEER_CMA = 1 << 1,   /* the kernel copies any range */
	REGCACHE_PEER_FD = 1 << 2,    /* maps what the owner has allocated or exported */
};

enum { /* For regcache_peer_make_card() */
	/* Calls PR_SET_PTRACER: under Yama scope 1, any process of this user may then trace us. */
	REGCACHE_PEER_ALLOW_PTRACE = 1 << 8,
	REGCACHE_PEER_NO_XPMEM = 1 << 9, /* does not load libxpmem, nor expose us through it */
};

enum { /* For regcache_peer_alloc() and regcache_peer_export() */
	/* Starts no monitor: the caller promises not to unmap the range while it is exported. */
	REGCACHE_PEER_UNWATCHED = 1 << 16,
};

/* Peers that are opened with the same alignment and limits share one cache, and the limits. */
struct regcache_peer_config {
	size_t size;
	uint32_t methods;
	uint32_t flags;	    /* none yet */
	size_t align;	    /* of attachments: a power of two, at least a page; 0: 8 MiB */
	size_t max_regions; /* attachments kept; 0: 4,096; SIZE_MAX: unlimited */
	size_t max_bytes;   /* their address space; 0: 256 GiB; SIZE_MAX: unlimited */
};

struct regcache_peer_method_info {
	size_t size;
	char name[16];	  /* "xpmem", "cma" or "fd" */
	char reason[256]; /* why the method does not work; else empty */
	char remedy[256]; /* what would make it work; else empty */
};

/* The owner's side */

REGCACHE_API int regcache_peer_make_card(uint32_t flags, struct regcache_peer_card *card);

/* Zeroed, page-aligned memory that peers can map on any kernel. It costs a file descriptor. */
REGCACHE_API int regcache_peer_alloc(size_t len, uint32_t flags, void **addr);
REGCACHE_API int regcache_peer_free(void *addr);
/*
 * Lets peers map a range that the caller has mapped MAP_SHARED from a memfd with F_SEAL_SHRINK.
 * `fd` is duplicated. The export replaces any that it overlaps.
 */
REGCACHE_API int regcache_peer_export(void *addr, size_t len, int fd, uint64_t offset,
				      uint32_t flags);
/* No map, read or write that starts after this returns is served from the export at `addr`. */
REGCACHE_API int regcache_peer_withdraw(void *addr);

/* The peer's side */

/*
 * Tries each of `methods`, and succeeds if one works. -EBADMSG: the card is damaged;
 * -EPROTONOSUPPORT: it is of an unknown version; -EREMOTE: it is from another machine or boot;
 * -ESRCH: its maker is gone; -EPERM or -ENOTSUP: no method works.
 */
REGCACHE_API int regcache_peer_open(const struct regcache_peer_card *card, uint32_t methods,
				    struct regcache_peer **peer);
/* `config` may be NULL. */
REGCACHE_API int regcache_peer_open_ex(const struct regcache_peer_card *card,
				       const struct regcache_peer_config *config,
				       struct regcache_peer **peer);
/* Detaches everything. -EBUSY, and still usable, while a mapping is held. */
REGCACHE_API int regcache_peer_close(struct regcache_peer *peer);

/*
 * Tries one method, and returns what regcache_peer_open() would. With a NULL `card`, tells
 * whether it works between two sibling processes like this one, on this machine. `info` is filled
 * in unless the result is -EINVAL.
 */
REGCACHE_API int regcache_peer_try(const struct regcache_peer_card *card, uint32_t method,
				   struct regcache_peer_method_info *info);
/* The methods that were asked for and work. */
REGCACHE_API uint32_t regcache_peer_methods(const struct regcache_peer *peer);
/* The cache of its attachments, to read statistics from, dump or flush. It stays the peer's. */
REGCACHE_API struct regcache *regcache_peer_cache(const struct regcache_peer *peer);

/*
 * `done` may be NULL; it is set on failure too, to the bytes that were copied. -ESRCH: the owner
 * is gone; -EPERM: access is refused; -EFAULT: a bad range; -ESTALE: an export was withdrawn
 * during the copy.
 */
REGCACHE_API int regcache_peer_read(struct regcache_peer *peer, void *local, uintptr_t remote,
				    size_t len, size_t *done);
REGCACHE_API int regcache_peer_write(struct regcache_peer *peer, uintptr_t remote,
				     const void *local, size_t len, size_t *done);
/* The vectors may have any number of elements, and must add up to the same length. */
REGCACHE_API int regcache_peer_readv(struct regcache_peer *peer, const struct iovec *local,
				     size_t local_count, const struct iovec *remote,
				     size_t remote_count, size_t *done);
REGCACHE_API int regcache_peer_writev(struct regcache_peer *peer, const struct iovec *remote,
				      size_t remote_count, const struct iovec *local,
				      size_t local_count, size_t *done);

/*
 * Makes the owner's range appear at `*local` until the unmap. `access` is REGCACHE_REMOTE_READ,
 * REGCACHE_REMOTE_WRITE or both. Without XPMEM, -ENOENT unless one export covers the range.
 */
REGCACHE_API int regcache_peer_map(struct regcache_peer *peer, uintptr_t remote, size_t len,
				   uint32_t access, void **local,
				   const struct regcache_peer_mapping **mapping);
REGCACHE_API void regcache_peer_unmap(struct regcache_peer *peer,
				      const struct regcache_peer_mapping *mapping);
/* -ESRCH if the owner is gone; -ESTALE if `mapping`, which may be NULL, has been withdrawn. */
REGCACHE_API int regcache_peer_check(struct regcache_peer *peer,
				     const struct regcache_peer_mapping *mapping);

#ifdef __cplusplus
}
#endif

#endif
