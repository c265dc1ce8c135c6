// SPDX-License-Identifier: BSD-2-Clause
#include "module.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <opal/constants.h>
#include <opal/runtime/opal_params.h>
#include <opal/util/output.h>

#include <regcache/cuda.h>

#include "common.h"

/* A transport registers differently for each of these, so they are part of the key. */
#define KEY_FLAGS                                                                                  \
	(MCA_RCACHE_FLAGS_SO_MEM | MCA_RCACHE_FLAGS_CUDA_REGISTER_MEM | MCA_RCACHE_FLAGS_RESV0 |   \
	 MCA_RCACHE_FLAGS_RESV1 | MCA_RCACHE_FLAGS_RESV2 | MCA_RCACHE_FLAGS_RESV3)

#define SAME_BIT(right) ((int)MCA_RCACHE_ACCESS_##right == (int)REGCACHE_##right)
_Static_assert(SAME_BIT(LOCAL_WRITE) && SAME_BIT(REMOTE_READ) && SAME_BIT(REMOTE_WRITE) &&
		       SAME_BIT(REMOTE_ATOMIC),
	       "rights pass between Open MPI and regcache unchanged");

struct module {
	mca_rcache_base_module_t super;
	mca_rcache_base_resources_t resources;
	struct regcache *cache;
	struct regcache_monitor *_Atomic cuda;
	atomic_bool warned_of_copies;
	char name[RGC_HOST_NAME_SIZE];
	char pool[]; /* modules with one cache_name compete for one device's resources */
};

/* What passes between a get and its reg(). */
struct reg_call {
	uint32_t flags;
	int error; /* the transport's own */
};

bool rgc_ompi_print_stats;

static struct module *module_of(mca_rcache_base_module_t *rcache)
{
	return container_of(rcache, struct module, super);
}

/*
 * Open MPI counts on its rcache for this, or a cudaMemcpy() may return before its bytes are where
 * the NIC will read them. It is done here because the monitor sees only what may be kept.
 */
static void sync_memops(struct module *module, const struct regcache_region *region)
{
	int ret = regcache_cuda_sync_memops((const void *)region->addr, region->len);

	/* The component that this replaces also warns and goes on. */
	if (ret && !atomic_exchange(&module->warned_of_copies, true))
		opal_output(0,
			    "regcache %s: cannot set SYNC_MEMOPS at %#" PRIxPTR ": %s; "
			    "synchronize copies to the GPU before passing their buffers to MPI",
			    module->name, region->addr, strerror(-ret));
}

/* The transport's registration, which begins with Open MPI's, lives in the region's data. */
static int backend_reg(void *ctx, const struct regcache_request *req,
		       struct regcache_region *region)
{
	mca_rcache_base_registration_t *reg = regcache_region_data(region);
	struct module *module = ctx;
	struct reg_call *call = req->arg;

	OBJ_CONSTRUCT(reg, mca_rcache_base_registration_t);
	reg->rcache = &module->super;
	reg->base = (unsigned char *)region->addr;
	reg->bound = reg->base + region->len - 1;
	reg->flags = call->flags;
	reg->access_flags = (int32_t)region->access;
	reg->rcache_context = region;
	/* The cache counts references without a shared write; only PERSIST needs them here too. */
	reg->ref_count = call->flags & MCA_RCACHE_FLAGS_PERSIST ? 0 : 1;

	if (call->flags & MCA_RCACHE_FLAGS_CUDA_GPU_MEM)
		sync_memops(module, region);
	call->error = module->resources.register_mem(module->resources.reg_data, reg->base,
						     region->len, reg);
	if (call->error == OPAL_SUCCESS) {
		rgc_host_note(RGC_USAGE_SERVED);
		return 0;
	}
	OBJ_DESTRUCT(reg);
	/* The transports give that for every failure of the device, a GPU's full BAR included. */
	return call->error == OPAL_ERR_OUT_OF_RESOURCE ? -ENOMEM : -EIO;
}

static int backend_dereg(void *ctx, struct regcache_region *region)
{
	mca_rcache_base_registration_t *reg = regcache_region_data(region);
	struct module *module = ctx;
	int ret;

	reg->ref_count = 0;
	ret = module->resources.deregister_mem(module->resources.reg_data, reg);
	OBJ_DESTRUCT(reg);
	return ret == OPAL_SUCCESS ? 0 : -EIO;
}

static int module_get(struct module *module, struct regcache_request *req,
		      mca_rcache_base_registration_t **reg)
{
	const struct regcache_region *region;
	int ret = regcache_get_ex(module->cache, req, &region);

	if (ret)
		return ret;
	*reg = regcache_region_data(region);
	if ((*reg)->flags & MCA_RCACHE_FLAGS_PERSIST)
		opal_atomic_add_fetch_32(&(*reg)->ref_count, 1);
	return 0;
}

/* Open MPI changes its list of modules only while it starts and ends. */
static bool evict_from_sibling(struct module *module)
{
	mca_rcache_base_selected_module_t *each;

	OPAL_LIST_FOREACH(each, &mca_rcache_base_modules, mca_rcache_base_selected_module_t)
	{
		struct module *other = module_of(each->rcache_module);

		if (each->rcache_component == module->super.rcache_component && other != module &&
		    !strcmp(other->pool, module->pool) &&
		    regcache_flush(other->cache, REGCACHE_FLUSH_OLDEST) > 0)
			return true;
	}
	return false;
}

static int module_register(mca_rcache_base_module_t *rcache, void *addr, size_t size,
			   uint32_t flags, int32_t access, mca_rcache_base_registration_t **reg)
{
	struct module *module = module_of(rcache);
	struct reg_call call = { .flags = flags };
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)addr,
		.len = size ? size : 1,
		.access = (uint32_t)access & MCA_RCACHE_ACCESS_ANY,
		.space = flags & KEY_FLAGS,
		.arg = &call,
	};
	int ret;

	*reg = NULL;
	if (flags & MCA_RCACHE_FLAGS_CUDA_GPU_MEM) {
		/* Open MPI names no device, and needs none: their addresses never coincide. */
		req.memory = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0);
		rgc_host_watch_device(module->cache, REGCACHE_MEMORY_CUDA, &module->cuda);
	}
	if (flags & MCA_RCACHE_FLAGS_CACHE_BYPASS)
		req.flags = REGCACHE_GET_PRIVATE;
	/* That is byte-exact, but transports are used to whole pages of the host's memory. */
	if (req.flags && !req.memory) {
		uintptr_t mask = (uintptr_t)getpagesize() - 1;
		uintptr_t last = req.addr + req.len - 1;

		if (last < req.addr)
			return OPAL_ERR_BAD_PARAM;
		req.addr &= ~mask;
		req.len = (last | mask) - req.addr + 1;
	}

	do
		ret = module_get(module, &req, reg);
	while (ret == -ENOMEM && evict_from_sibling(module));
	if (!ret)
		return OPAL_SUCCESS;
	if (call.error != OPAL_SUCCESS)
		return call.error;
	return ret == -ENOMEM ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERR_BAD_PARAM;
}

static int module_find(mca_rcache_base_module_t *rcache, void *addr, size_t size,
		       mca_rcache_base_registration_t **reg)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)addr,
		.len = size ? size : 1,
		.flags = REGCACHE_GET_FIND,
	};
	int ret;

	*reg = NULL;
	ret = module_get(module_of(rcache), &req, reg);
	return !ret || ret == -ENOENT ? OPAL_SUCCESS : OPAL_ERR_BAD_PARAM;
}

static int module_deregister(mca_rcache_base_module_t *rcache, mca_rcache_base_registration_t *reg)
{
	struct regcache *cache = module_of(rcache)->cache;
	bool last = reg->flags & MCA_RCACHE_FLAGS_CACHE_BYPASS;
	int ret;

	/* A persistent registration is shared while it is held, and never left idle. */
	if (reg->flags & MCA_RCACHE_FLAGS_PERSIST)
		last = opal_atomic_add_fetch_32(&reg->ref_count, -1) == 0;
	if (!last) {
		regcache_put(cache, reg->rcache_context);
		return OPAL_SUCCESS;
	}
	ret = regcache_retire(cache, reg->rcache_context);
	return !ret || ret == -EINPROGRESS ? OPAL_SUCCESS : OPAL_ERROR;
}

/* Runs inside free(). An error would make Open MPI end the process, so there is none. */
static int module_invalidate(mca_rcache_base_module_t *rcache, void *addr, size_t size)
{
	/* By way of the monitor, since the range may be registered under any of the KEY_FLAGS. */
	regcache_monitor_notify(regcache_monitor_of(module_of(rcache)->cache), (uintptr_t)addr,
				size);
	return OPAL_SUCCESS;
}

static bool module_evict(mca_rcache_base_module_t *rcache)
{
	struct module *module = module_of(rcache);

	return regcache_flush(module->cache, REGCACHE_FLUSH_OLDEST) > 0 ||
	       evict_from_sibling(module);
}

static void module_finalize(mca_rcache_base_module_t *rcache)
{
	struct regcache_stats stats = { .size = sizeof(stats) };
	struct module *module = module_of(rcache);

	if (rgc_ompi_print_stats && !regcache_read_stats(module->cache, &stats))
		opal_output(
			0, "regcache %s: %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64 " evicted",
			module->name, stats.hits, stats.misses, stats.evictions);

	/* The device is about to close, even if the transport still holds some registrations. */
	regcache_flush(module->cache, REGCACHE_FLUSH_IDLE);
	if (!rgc_host_close(module->cache, module->cuda))
		return;
	OBJ_DESTRUCT(&module->super.lock);
	free(module);
}

mca_rcache_base_module_t *rgc_ompi_module_create(mca_rcache_base_component_t *component,
						 mca_rcache_base_resources_t *resources)
{
	const char *pool = resources->cache_name ? resources->cache_name : "";
	size_t pool_size = strlen(pool) + 1;
	struct module *module = calloc(1, sizeof(*module) + pool_size);
	struct regcache_config config = { .size = sizeof(config) };
	const struct regcache_backend backend = {
		.size = sizeof(backend),
		.ctx = module,
		.reg = backend_reg,
		.dereg = backend_dereg,
		.data_size = resources->sizeof_reg,
		.flags = rgc_host_backend_flags(),
	};
	int ret;

	if (!module)
		return NULL;
	rgc_host_note(RGC_USAGE_REACHED);
	module->resources = *resources;
	memcpy(module->pool, pool, pool_size);
	rgc_host_name("rcache", pool, module->name);

	config.name = module->name;
	/* As the component that this replaces does. */
	config.flags = REGCACHE_WHOLE_ALLOCATIONS;
	/* Read now, not when the component opens: Open MPI settles it just before this call. */
	if (opal_leave_pinned != 1 && !opal_leave_pinned_pipeline)
		config.flags |= REGCACHE_NO_IDLE;
	ret = regcache_open(&backend, &config, &module->cache);
	if (ret) {
		opal_output(0, "regcache: cannot open %s: %s", module->name, strerror(-ret));
		free(module);
		return NULL;
	}

	module->super = (mca_rcache_base_module_t){
		.rcache_component = component,
		.rcache_register = module_register,
		.rcache_deregister = module_deregister,
		.rcache_find = module_find,
		.rcache_invalidate_range = module_invalidate,
		.rcache_finalize = module_finalize,
		.rcache_evict = module_evict,
	};
	OBJ_CONSTRUCT(&module->super.lock, opal_mutex_t);
	return &module->super;
}
