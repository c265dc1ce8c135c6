/* SPDX-License-Identifier: BSD-2-Clause */
/* The owner's side of the fd method. */
#include <regcache/peer.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/uapi.h"
#include "peer/memfd.h"
#include "peer/self.h"

/* The host may have closed our descriptor, and opened a file of its own under that number. */
static void close_if_ours(const struct rgc_file *file)
{
	if (rgc_file_is_at(file, file->fd))
		close(file->fd);
}

static bool overlaps_next(struct rgc_self *self, uintptr_t from, uintptr_t end,
			  struct rgc_export *entry)
{
	return rgc_directory_next(self->directory, from, entry) && entry->addr < end;
}

/* Runs inside munmap(). An event may be wider than the change, so it only says "maybe". */
static void on_unmap(void *arg, uint32_t event, uintptr_t addr, size_t len)
{
	struct rgc_directory *directory = ((struct rgc_self *)arg)->directory;

	(void)event;
	if (directory)
		rgc_directory_note_unmap(directory, addr, len);
}

static int start_listening(struct rgc_self *self)
{
	struct regcache_monitor *monitor, *none = NULL;
	struct regcache_listener *listener;
	int err = regcache_monitor_open(NULL, &monitor);

	if (err)
		return err;
	err = regcache_monitor_listen(monitor, REGCACHE_EVENT_UNMAP, on_unmap, self, &listener);
	if (!err && atomic_compare_exchange_strong(&self->monitor, &none, monitor))
		return 0;
	if (!err)
		regcache_monitor_unlisten(listener);
	regcache_monitor_close(monitor);
	return err;
}

/* Outside our lock: a monitor takes the loader's, which a constructor that calls us may hold. */
static int watch(uintptr_t addr, size_t len)
{
	struct rgc_self *self;
	int err = rgc_self_lock(&self);

	if (err)
		return err;
	rgc_self_unlock(self);
	err = self->monitor ? 0 : start_listening(self);
	if (err)
		return err;
	/*
	 * This also drains late news of the range's last tenant. A refusal is no failure: the
	 * monitor is a net under the owner's duty to withdraw, and some hosts allow none.
	 */
	(void)regcache_monitor_watch(self->monitor, addr, len, REGCACHE_KEEP_SHARED);
	return 0;
}

/* Needs the lock. Returns a free slot, or else that of an export which is about to be replaced. */
static int find_slot(struct rgc_self *self, uintptr_t addr, size_t len)
{
	struct rgc_export old;

	for (int slot = 0; slot < RGC_EXPORTS_MAX; slot++)
		if (!self->holdings[slot].used)
			return slot;
	return overlaps_next(self, addr, addr + len, &old) ? (int)old.slot : -ENOSPC;
}

/* Needs the lock. Descriptors are closed last: peers open them for as long as they are listed. */
static int replace(struct rgc_self *self, const struct rgc_export *entry, bool allocated)
{
	uintptr_t addr = (uintptr_t)entry->addr, end = (uintptr_t)(addr + entry->len);
	struct rgc_file *files = malloc(RGC_EXPORTS_MAX * sizeof(*files));
	struct rgc_export old;
	size_t count = 0;

	if (!files)
		return -ENOMEM;
	for (uintptr_t at = addr; overlaps_next(self, at, end, &old);
	     at = (uintptr_t)(old.addr + old.len)) {
		files[count++] = old.file;
		self->holdings[old.slot].used = false;
	}
	self->holdings[entry->slot] = (struct rgc_holding){ true, allocated };
	rgc_directory_replace(self->directory, addr, end - addr, entry);
	while (count)
		close_if_ours(&files[--count]);
	free(files);
	return 0;
}

/* Takes over `entry->file.fd` if it succeeds. */
static int publish(struct rgc_export *entry, uint32_t flags, bool allocated)
{
	uintptr_t addr = (uintptr_t)entry->addr;
	size_t len = (size_t)entry->len;
	struct rgc_self *self;
	int slot, err = flags & REGCACHE_PEER_UNWATCHED ? 0 : watch(addr, len);

	if (!err)
		err = rgc_self_lock(&self);
	if (err)
		return err;
	err = rgc_self_need_directory(self);
	if (err)
		goto out;
	slot = find_slot(self, addr, len);
	entry->slot = (uint32_t)slot;
	entry->id = ++self->last_id;
	err = slot < 0 ? slot : replace(self, entry, allocated);
out:
	rgc_self_unlock(self);
	return err;
}

/* Hands the export's descriptor to the caller. */
static int unpublish(void *addr, bool allocated, struct rgc_export *entry)
{
	struct rgc_self *self;
	int err = rgc_self_lock(&self);

	if (err)
		return err;
	if (!self->directory || !rgc_directory_next(self->directory, (uintptr_t)addr, entry) ||
	    entry->addr != (uintptr_t)addr) {
		err = -ENOENT;
	} else if (self->holdings[entry->slot].allocated != allocated) {
		err = -EINVAL;
	} else {
		self->holdings[entry->slot].used = false;
		rgc_directory_replace(self->directory, (uintptr_t)addr, 1, NULL);
	}
	rgc_self_unlock(self);
	return err;
}

int regcache_peer_alloc(size_t len, uint32_t flags, void **addr)
{
	struct rgc_export entry = { .writable = true };
	size_t page = (size_t)getpagesize();
	void *memory;
	int fd, err;

	if (!len || !addr || flags & ~(uint32_t)REGCACHE_PEER_UNWATCHED)
		return -EINVAL;
	if (len > SIZE_MAX - page)
		return -ENOMEM;
	len = (len + page - 1) & ~(page - 1);
	fd = rgc_memfd_map("regcache-peer", len, &memory);
	if (fd < 0)
		return fd;
	entry.addr = (uintptr_t)memory;
	entry.len = len;
	err = rgc_file_identify(fd, &entry.file);
	if (!err)
		err = publish(&entry, flags, true);
	if (err) {
		munmap(memory, len);
		close(fd);
		return err;
	}
	*addr = memory;
	return 0;
}

int regcache_peer_free(void *addr)
{
	struct rgc_export entry;
	int err;

	if (!addr)
		return 0;
	err = unpublish(addr, true, &entry);
	if (err)
		return err;
	munmap(addr, (size_t)entry.len);
	/* Else the idle mappings in peers' caches would keep the pages. */
	if (rgc_file_is_at(&entry.file, entry.file.fd))
		(void)fallocate(entry.file.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
				(off_t)entry.len);
	close_if_ours(&entry.file);
	return 0;
}

/* Makes sure that the range shows the file, and that no page of it can fall off the file's end. */
static int inspect(struct rgc_export *entry)
{
	int err, seals = fcntl(entry->file.fd, F_GET_SEALS);
	struct stat st;
	bool writable;

	if (seals < 0 || !(seals & F_SEAL_SHRINK))
		return -EPERM;
	if (fstat(entry->file.fd, &st) || entry->offset > (uint64_t)st.st_size ||
	    entry->len > (uint64_t)st.st_size - entry->offset)
		return -ERANGE;
	err = rgc_proc_check_mapping(0, (uintptr_t)entry->addr, (size_t)entry->len, &entry->file,
				     entry->offset, &writable);
	if (err)
		return err == -ENOSYS ? -ENOTSUP : err;
	entry->writable = writable && !(seals & (F_SEAL_WRITE | RGC_F_SEAL_FUTURE_WRITE));
	return 0;
}

int regcache_peer_export(void *addr, size_t len, int fd, uint64_t offset, uint32_t flags)
{
	struct rgc_export entry = { .addr = (uintptr_t)addr, .len = len, .offset = offset };
	int err;

	if (!addr || !len || len > UINTPTR_MAX - entry.addr ||
	    flags & ~(uint32_t)REGCACHE_PEER_UNWATCHED)
		return -EINVAL;
	fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (fd < 0)
		return -errno;
	err = rgc_file_identify(fd, &entry.file);
	if (!err)
		err = inspect(&entry);
	if (!err)
		err = publish(&entry, flags, false);
	if (err)
		close(fd);
	return err;
}

int regcache_peer_withdraw(void *addr)
{
	struct rgc_export entry;
	int err = unpublish(addr, false, &entry);

	if (!err)
		close_if_ours(&entry.file);
	return err;
}
