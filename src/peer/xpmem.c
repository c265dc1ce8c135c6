/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/xpmem.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define XPMEM_RDWR 2
#define XPMEM_PERMIT_MODE 1
#define USER_ONLY ((void *)0600)

struct xpmem_addr {
	int64_t permit;
	long offset;
};

struct library {
	int64_t (*make)(void *addr, size_t len, int permit_type, void *permit_value);
	int (*remove)(int64_t segment);
	int64_t (*get)(int64_t segment, int flags, int permit_type, void *permit_value);
	int (*release)(int64_t permit);
	void *(*attach)(struct xpmem_addr addr, size_t len, void *at);
	int (*detach)(void *local);
	int (*version)(void);
};

/* Set once, and never unloaded: segments and attachments outlive any call. A child inherits it. */
static const struct library *_Atomic xpmem;

static bool find(void *handle, const char *name, void *function)
{
	void *symbol = dlsym(handle, name);

	memcpy(function, &symbol, sizeof(symbol));
	return symbol;
}

int rgc_xpmem_load(void)
{
	const struct library *none = NULL;
	struct library *library;
	void *handle;
	int err = -ELIBACC;

	if (xpmem)
		return 0;
	handle = dlopen(RGC_XPMEM_LIBRARY, RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		return err;
	library = malloc(sizeof(*library));
	if (!library) {
		err = -ENOMEM;
	} else if (find(handle, "xpmem_make", &library->make) &&
		   find(handle, "xpmem_remove", &library->remove) &&
		   find(handle, "xpmem_get", &library->get) &&
		   find(handle, "xpmem_release", &library->release) &&
		   find(handle, "xpmem_attach", &library->attach) &&
		   find(handle, "xpmem_detach", &library->detach) &&
		   find(handle, "xpmem_version", &library->version)) {
		if (atomic_compare_exchange_strong(&xpmem, &none, library))
			return 0;
		err = 0;
	}
	free(library);
	dlclose(handle);
	return err;
}

/* libxpmem opens the device inside any call, and ENOENT or EACCES may be about either. */
static int device_error(void)
{
	if (xpmem->version() >= 0)
		return 0;
	if (errno == EMFILE || errno == ENFILE)
		return -errno;
	return errno == EACCES || errno == EPERM ? -EACCES : -ENODEV;
}

int64_t rgc_xpmem_expose(void *addr, size_t len)
{
	int err = device_error();
	int64_t segment;

	if (err)
		return err;
	segment = xpmem->make(addr, len, XPMEM_PERMIT_MODE, USER_ONLY);
	return segment > 0 ? segment : errno > 0 ? -errno : -EIO;
}

void rgc_xpmem_remove(int64_t segment)
{
	xpmem->remove(segment);
}

int64_t rgc_xpmem_get(int64_t segment)
{
	int err = device_error();
	int64_t permit;

	if (err)
		return err;
	permit = xpmem->get(segment, XPMEM_RDWR, XPMEM_PERMIT_MODE, NULL);
	if (permit > 0)
		return permit;
	return errno == ENOENT ? -ESRCH : errno == EACCES ? -EPERM : errno > 0 ? -errno : -EIO;
}

void rgc_xpmem_release(int64_t permit)
{
	xpmem->release(permit);
}

int rgc_xpmem_attach(int64_t permit, uintptr_t offset, size_t len, void **local)
{
	void *at = xpmem->attach((struct xpmem_addr){ permit, (long)offset }, len, NULL);

	if ((intptr_t)at != -1) {
		*local = at;
		return 0;
	}
	switch (errno) {
	case ENOENT:
		return -ESRCH;
	case EACCES:
		return -EPERM;
	case ENOMEM:
		return -ENOMEM;
	default:
		return -EFAULT;
	}
}

int rgc_xpmem_detach(void *local)
{
	return xpmem->detach(local) ? -errno : 0;
}

bool rgc_xpmem_holds(const void *local, uint64_t value)
{
	uint32_t halves[2], elsewhere;

	/* A requeue of no waiters has the kernel compare the word, and do nothing else. */
	memcpy(halves, &value, sizeof(value));
	for (size_t i = 0; i < 2; i++)
		if (syscall(SYS_futex, (const uint32_t *)local + i, FUTEX_CMP_REQUEUE_PRIVATE, 0,
			    0L, &elsewhere, halves[i]))
			return false;
	return true;
}
