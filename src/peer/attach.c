/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/attach.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "peer/xpmem.h"

struct rgc_attachment {
	struct rgc_attachment *next, **link;
	struct regcache_peer *peer;
	uint64_t opener;
	struct rgc_export entry; /* its id is 0 for XPMEM */
	uintptr_t addr;		 /* the owner's name for `local` */
	void *local;
	size_t len;
};

struct order {
	struct regcache_peer *peer;
	const struct rgc_export *entry;
};

/* The region may have been rounded past the owner's last page. No request goes there. */
static int attach_xpmem(struct rgc_attachment *to, uint64_t start, uint64_t end)
{
	const struct rgc_peer_link *link = &to->peer->link;

	to->addr = (uintptr_t)start;
	to->len = rgc_min(end, link->card.top) - start;
	return rgc_xpmem_attach(link->permit, to->addr, to->len, &to->local);
}

/* Likewise past either end of the export. */
static int attach_file(struct rgc_attachment *to, uint64_t start, uint64_t end)
{
	const struct rgc_export *entry = &to->entry;
	uint64_t first = entry->offset, last = entry->offset + entry->len, block;
	int err = 0, fd = rgc_proc_open_file(to->peer->link.card.pid, &entry->file,
					     entry->writable ? O_RDWR : O_RDONLY);
	struct stat st;

	if (fd < 0)
		return fd;
	if (start > entry->addr)
		first += start - entry->addr;
	if (end < entry->addr + entry->len)
		last = entry->offset + (end - entry->addr);
	/* hugetlbfs maps whole huge pages only. */
	block = (uint64_t)(fstat(fd, &st) ? getpagesize() : st.st_blksize);
	first -= first % block;
	to->addr = (uintptr_t)(entry->addr + first - entry->offset);
	to->len = (size_t)((last - first + block - 1) / block * block);
	to->local = mmap(NULL, to->len, PROT_READ | (entry->writable ? PROT_WRITE : 0), MAP_SHARED,
			 fd, (off_t)first);
	if (to->local == MAP_FAILED) {
		err = -errno;
	} else {
		/* As with XPMEM. A child's cache starts empty, and would never unmap it. */
		madvise(to->local, to->len, MADV_DONTFORK);
		madvise(to->local, to->len, MADV_DONTDUMP);
	}
	close(fd);
	return err;
}

static int attach(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct rgc_attachment *made = regcache_region_data(region);
	uint64_t end = (uint64_t)region->addr + region->len;
	const struct order *order = req->arg;
	struct regcache_peer *peer;
	int err;

	(void)ctx;
	/* A get on regcache_peer_cache() by somebody else. */
	if (!order)
		return -EINVAL;
	made->peer = peer = order->peer;
	made->opener = peer->opener;
	if (order->entry)
		made->entry = *order->entry;
	err = (order->entry ? attach_file : attach_xpmem)(made, region->addr, end);
	/* To the cache ENOMEM means "evict", which is no cure for asking too widely. */
	if (err == -ENOMEM && region->len > req->len + 2 * (size_t)getpagesize())
		return -E2BIG;
	if (err)
		return err;
	region->iova = (uintptr_t)made->local + (region->addr - made->addr);

	pthread_mutex_lock(&peer->lock);
	made->next = peer->attachments;
	made->link = &peer->attachments;
	if (made->next)
		made->next->link = &made->next;
	peer->attachments = made;
	pthread_mutex_unlock(&peer->lock);
	return 0;
}

static int detach(void *ctx, struct regcache_region *region)
{
	struct rgc_attachment *old = regcache_region_data(region);
	struct regcache_peer *peer = old->peer;
	int err;

	(void)ctx;
	if (old->entry.id)
		err = munmap(old->local, old->len) ? -errno : 0;
	else
		err = rgc_xpmem_detach(old->local);

	/* Last: once its list is empty the peer may be freed. */
	pthread_mutex_lock(&peer->lock);
	*old->link = old->next;
	if (old->next)
		old->next->link = old->link;
	pthread_mutex_unlock(&peer->lock);
	return err;
}

void rgc_attach_backend(struct regcache_backend *backend)
{
	*backend = (struct regcache_backend){
		.size = sizeof(*backend),
		.reg = attach,
		.dereg = detach,
		.data_size = sizeof(struct rgc_attachment),
		.align = (size_t)getpagesize(),
	};
}

int rgc_attach_get(struct regcache_peer *peer, const struct rgc_export *entry, uintptr_t remote,
		   size_t len, const struct regcache_region **region)
{
	struct order order = { peer, entry };
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = remote,
		.len = len,
		.space = peer->space + (entry ? entry->id : 0),
		.arg = &order,
	};

	return regcache_get_ex(peer->cache, &req, region);
}

const struct rgc_export *rgc_attach_export(const struct regcache_region *region)
{
	const struct rgc_attachment *attachment = regcache_region_data(region);

	return &attachment->entry;
}

/* Returns whether any attachment is left, once those that are idle and doomed have gone. */
static bool drop(struct regcache_peer *peer, bool all)
{
	bool left;

	pthread_mutex_lock(&peer->lock);
	for (struct rgc_attachment *at = peer->attachments; at; at = at->next)
		if (all || (at->entry.id && !rgc_directory_lists(peer->link.directory, &at->entry)))
			regcache_invalidate(peer->cache, peer->space + at->entry.id, at->addr,
					    at->len);
	pthread_mutex_unlock(&peer->lock);
	regcache_flush(peer->cache, REGCACHE_FLUSH_DEAD);

	pthread_mutex_lock(&peer->lock);
	left = peer->attachments;
	pthread_mutex_unlock(&peer->lock);
	return left;
}

void rgc_attach_sweep(struct regcache_peer *peer)
{
	drop(peer, false);
}

bool rgc_attach_is_inherited(const struct regcache_peer *peer, const struct regcache_region *region)
{
	const struct rgc_attachment *attachment = regcache_region_data(region);

	return attachment->opener != peer->self->nonce;
}

void rgc_attach_count_hold(struct regcache_peer *peer, const struct regcache_region *region,
			   int change)
{
	uint64_t thread = (uint64_t)pthread_self() * RGC_HASH_MULTIPLIER;

	/* What was held at a fork is the parent's to count. */
	if (!rgc_attach_is_inherited(peer, region))
		peer->holds[(thread >> 32) % RGC_HOLD_STRIPES].count += change;
}

int rgc_attach_drain(struct regcache_peer *peer)
{
	int64_t held = 0;

	for (size_t i = 0; i < RGC_HOLD_STRIPES; i++)
		held += peer->holds[i].count;
	if (held > 0)
		return -EBUSY;
	/* What is left is being detached by a thread that serves another peer. */
	while (drop(peer, true))
		sched_yield();
	return 0;
}
