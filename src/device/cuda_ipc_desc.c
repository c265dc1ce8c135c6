/* SPDX-License-Identifier: BSD-2-Clause */
#include "device/cuda_ipc_desc.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "os/syscall.h"
#include "runtime/fork.h"

#define DESC_MAGIC UINT32_C(0x49434752)
#define DESC_VERSION 1

_Static_assert(sizeof(struct rgc_ipc_desc) == sizeof(struct regcache_cuda_ipc_desc),
	       "a descriptor's size");

/* Fork wipes it, so a child is another owner. */
static struct ipc_owner {
	_Atomic uint64_t name; /* 0 until the first descriptor; constant after */
	_Atomic uint64_t last_serial;
} * _Atomic this_owner;

/* A pid would not do: it is reused, and two containers may have the same. */
static uint64_t name_of(struct ipc_owner *owner)
{
	uint64_t none = 0, name;

	if (!owner->name) {
		if (getrandom(&name, sizeof(name), GRND_NONBLOCK) != sizeof(name))
			name = rgc_now_ns() * RGC_HASH_MULTIPLIER ^ (uint64_t)getpid() << 32;
		atomic_compare_exchange_strong(&owner->name, &none, name | 1);
	}
	return owner->name;
}

int regcache_cuda_ipc_describe(const void *addr, size_t len, uint32_t flags,
			       struct regcache_cuda_ipc_desc *desc)
{
	struct rgc_ipc_desc made = { .magic = DESC_MAGIC, .version = DESC_VERSION, .len = len };
	struct ipc_owner *owner;
	int err;

	if (!len || !desc || flags & ~(uint32_t)REGCACHE_CUDA_NO_SYNC_MEMOPS)
		return -EINVAL;
	if (!rgc_ipc_has_driver())
		return -ENOTSUP;
	owner = RGC_WIPED_ONCE(this_owner);
	if (!owner)
		return -ENOMEM;
	err = rgc_ipc_export((uintptr_t)addr, !(flags & REGCACHE_CUDA_NO_SYNC_MEMOPS),
			     &made.allocation);
	if (err)
		return err;
	made.offset = (uintptr_t)addr - made.allocation.base;
	if (len > made.allocation.size - made.offset)
		return -EFAULT;
	made.owner = name_of(owner);
	/* Buffer ids are unique, but the driver does not promise that they rise. */
	made.serial = ++owner->last_serial;
	memcpy(desc, &made, sizeof(*desc));
	desc->words[RGC_COUNT(desc->words) - 1] = rgc_ipc_checksum(desc);
	return 0;
}

int rgc_ipc_decode(const struct regcache_cuda_ipc_desc *blob, struct rgc_ipc_desc *desc)
{
	const struct rgc_ipc_allocation *allocation = &desc->allocation;
	struct regcache_cuda_ipc_desc copy;

	/* Read once: it may lie in memory that the sender shares. */
	memcpy(&copy, blob, sizeof(copy));
	memcpy(desc, &copy, sizeof(*desc));
	if (desc->magic != DESC_MAGIC || desc->checksum != rgc_ipc_checksum(&copy))
		return -EBADMSG;
	if (desc->version != DESC_VERSION)
		return -EPROTONOSUPPORT;
	if (!desc->owner || allocation->size > UINTPTR_MAX - allocation->base || !desc->len ||
	    desc->offset > allocation->size || desc->len > allocation->size - desc->offset)
		return -EBADMSG;
	return 0;
}

bool rgc_ipc_is_ours(const struct rgc_ipc_desc *desc)
{
	const struct ipc_owner *owner = this_owner;

	return owner && owner->name == desc->owner;
}
