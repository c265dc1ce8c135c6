// SPDX-License-Identifier: BSD-2-Clause
#include "real.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static int copy_path(struct dl_phdr_info *object, size_t size, void *path)
{
	const char *file = basename(object->dlpi_name);

	(void)size;
	/* A Python wheel's copy has a hash in its name. */
	if (strncmp(file, "libibverbs.so", 13) != 0 && strncmp(file, "libibverbs-", 11) != 0)
		return 0;
	snprintf(path, PATH_MAX, "%s", object->dlpi_name);
	return 1;
}

/* Its library is never closed again, so the pointer stays good if the program unloads that. */
static void *find(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name), *library = NULL;
	char path[PATH_MAX];
	Dl_info object;

	if (function && dladdr(function, &object))
		dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	/* UCX loads libibverbs privately, where RTLD_NEXT does not look. */
	if (!function && dl_iterate_phdr(copy_path, path))
		library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
	if (library)
		function = dlsym(library, name);
	dlerror(); /* The host must not find our failures there. */
	return function;
}

/* With no lock: the loader's is taken inside, and a constructor may register memory. */
static void *find_once(void *_Atomic *kept, const char *name)
{
	void *function = *kept;

	if (!function)
		*kept = function = find(name);
	if (!function)
		errno = EOPNOTSUPP;
	return function;
}

/* Calls `name`, which has the type of the wrapper `like`, or else gives `failure`. */
#define CALL(like, name, failure, ...)                                                             \
	__extension__({                                                                            \
		static void *_Atomic kept_;                                                        \
		__typeof__(like) *function_ = (__typeof__(like) *)find_once(&kept_, name);         \
                                                                                                   \
		function_ ? function_(__VA_ARGS__) : (failure);                                    \
	})

int rgc_real_fork_init(void)
{
	return CALL(rgc_real_fork_init, "ibv_fork_init", EOPNOTSUPP);
}

int rgc_real_close_device(struct ibv_context *context)
{
	return CALL(rgc_real_close_device, "ibv_close_device", -1, context);
}

struct ibv_pd *rgc_real_alloc_pd(struct ibv_context *context)
{
	return CALL(rgc_real_alloc_pd, "ibv_alloc_pd", NULL, context);
}

int rgc_real_dealloc_pd(struct ibv_pd *pd)
{
	return CALL(rgc_real_dealloc_pd, "ibv_dealloc_pd", EOPNOTSUPP, pd);
}

/* The two older forms only call this one, and would come back to the adapter to do so. */
struct ibv_mr *rgc_real_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       unsigned access)
{
	return CALL(rgc_real_reg_mr, "ibv_reg_mr_iova2", NULL, pd, addr, length, iova, access);
}

struct ibv_mr *rgc_real_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				      uint64_t iova, int fd, unsigned access)
{
	return CALL(ibv_reg_dmabuf_mr, "ibv_reg_dmabuf_mr", NULL, pd, offset, length, iova, fd,
		    (int)access);
}

struct ibv_mr *rgc_real_reg_mr_ex(struct ibv_pd *pd, struct rgc_mr_init_attr *attr)
{
	return CALL(rgc_real_reg_mr_ex, "ibv_reg_mr_ex", NULL, pd, attr);
}

int rgc_real_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		      int access)
{
	return CALL(rgc_real_rereg_mr, "ibv_rereg_mr", IBV_REREG_MR_ERR_INPUT, mr, flags, pd, addr,
		    length, access);
}

int rgc_real_dereg_mr(struct ibv_mr *mr)
{
	return CALL(rgc_real_dereg_mr, "ibv_dereg_mr", EOPNOTSUPP, mr);
}

int rgc_real_cmd_dereg_mr(struct ibv_mr *mr)
{
	return CALL(rgc_real_cmd_dereg_mr, "ibv_cmd_dereg_mr", EOPNOTSUPP, mr);
}
