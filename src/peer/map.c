/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/map.h"

#include "peer/attach.h"
#include "peer/open.h"

/* No Linux process maps this low, and a null pointer should not cost a SIGBUS. */
#define LOWEST_ADDRESS 4096

/* An export that is maybe unmapped is looked up in the owner's mappings, at every use. */
static inline bool is_mapped(const struct regcache_peer *peer, const struct rgc_export *entry)
{
	bool writable;

	return !rgc_directory_maybe_unmapped(peer->link.directory, entry) ||
	       !rgc_proc_check_mapping(peer->link.card.pid, (uintptr_t)entry->addr,
				       (size_t)entry->len, &entry->file, entry->offset, &writable);
}

static inline bool is_still_listed(const struct regcache_peer *peer, const struct rgc_view *view)
{
	return view->generation == peer->link.directory->generation ||
	       rgc_directory_lists(peer->link.directory, &view->entry);
}

bool rgc_view_is_current(const struct regcache_peer *peer, const struct rgc_view *view)
{
	/*
	 * Keeps the caller's reads of the mapping ahead of ours of the directory; pairs with the
	 * withdrawal's store to the generation. GCC refuses fences under TSan.
	 */
#ifndef __SANITIZE_THREAD__
	atomic_thread_fence(memory_order_acquire);
#endif
	return !view->entry.id || (is_mapped(peer, &view->entry) && is_still_listed(peer, view));
}

size_t rgc_map_gap(const struct regcache_peer *peer, uintptr_t remote, size_t len)
{
	const struct rgc_peer_link *link = &peer->link;
	struct rgc_export next;

	if (link->methods & REGCACHE_PEER_XPMEM)
		return remote < LOWEST_ADDRESS || remote >= link->card.top ? len : 0;
	if (!(link->methods & REGCACHE_PEER_FD) ||
	    !rgc_directory_next(link->directory, remote, &next))
		return len;
	return next.addr > remote ? rgc_min(len, next.addr - remote) : 0;
}

static int map_export(struct regcache_peer *peer, uintptr_t remote, size_t *len, bool write,
		      struct rgc_view *view)
{
	const struct rgc_directory *directory = peer->link.directory;
	struct rgc_export *entry = &view->entry;

	for (;;) {
		size_t covered;
		int err;

		view->generation = directory->generation;
		if (!rgc_directory_next(directory, remote, entry))
			return -ENOENT;
		if (entry->addr > remote) {
			*len = rgc_min(*len, entry->addr - remote);
			return -ENOENT;
		}
		covered = rgc_min(*len, entry->addr + entry->len - remote);
		if (!is_mapped(peer, entry))
			err = -ENOENT;
		else if (write && !entry->writable)
			err = -EACCES;
		else
			err = rgc_attach_get(peer, entry, remote, covered, &view->region);
		if (is_still_listed(peer, view)) {
			*len = covered;
			/* Listed but not open: the owner is exiting, or closed our descriptor. */
			return err == -ESTALE ? -ENOENT : err;
		}
		/* It went meanwhile, perhaps after the sweep that would have taken this mapping. */
		if (!err)
			regcache_retire(peer->cache, view->region);
	}
}

int rgc_map_prefix(struct regcache_peer *peer, uintptr_t remote, size_t *len, bool write,
		   struct rgc_view *view)
{
	const struct rgc_peer_link *link = &peer->link;

	if (!(link->methods & REGCACHE_PEER_XPMEM))
		return link->methods & REGCACHE_PEER_FD ? map_export(peer, remote, len, write, view)
							: -ENOENT;
	if (rgc_map_gap(peer, remote, *len))
		return -ENOENT;
	*len = rgc_min(*len, link->card.top - remote);
	view->entry.id = 0;
	return rgc_attach_get(peer, NULL, remote, *len, &view->region);
}

int regcache_peer_map(struct regcache_peer *peer, uintptr_t remote, size_t len, uint32_t access,
		      void **local, const struct regcache_peer_mapping **mapping)
{
	size_t covered = len;
	struct rgc_view view;
	int err;

	if (!peer || !len || !local || !mapping ||
	    access & ~(uint32_t)(REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE))
		return -EINVAL;
	if (len > UINTPTR_MAX - remote)
		return -EFAULT;
	err = rgc_peer_enter(peer);
	if (err)
		return err;
	if (!(peer->link.methods & (REGCACHE_PEER_XPMEM | REGCACHE_PEER_FD)))
		return -ENOTSUP;
	err = rgc_map_prefix(peer, remote, &covered, access & REGCACHE_REMOTE_WRITE, &view);
	if (!err && covered < len) {
		regcache_put(peer->cache, view.region);
		err = -ENOENT;
	}
	if (err == -ENOENT && peer->link.methods & REGCACHE_PEER_XPMEM)
		err = -EFAULT;
	if (err)
		return rgc_peer_error(peer, err);
	rgc_attach_count_hold(peer, view.region, 1);
	*local = rgc_attach_local(view.region, remote);
	*mapping = (const struct regcache_peer_mapping *)view.region;
	return 0;
}

void regcache_peer_unmap(struct regcache_peer *peer, const struct regcache_peer_mapping *mapping)
{
	const struct regcache_region *region = (const struct regcache_region *)mapping;

	if (!peer || !region)
		return;
	rgc_attach_count_hold(peer, region, -1);
	regcache_put(peer->cache, region);
}

int regcache_peer_check(struct regcache_peer *peer, const struct regcache_peer_mapping *mapping)
{
	/* Generation 0 is from before any export, so the directory is searched. */
	struct rgc_view view = { .region = (const struct regcache_region *)mapping };
	int err = peer ? rgc_peer_enter(peer) : -EINVAL;

	if (err || !mapping)
		return err;
	if (rgc_attach_is_inherited(peer, view.region))
		return -ESTALE;
	view.entry = *rgc_attach_export(view.region);
	return rgc_view_is_current(peer, &view) ? 0 : -ESTALE;
}
