/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with a libfabric domain, as its mr_mode demands. */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <regcache/fabric.h>
#include <regcache/pair.h>

#include "access.h"
#include "backend/describe.h"
#include "backend/export.h"
#include "backend/ibverbs_fork.h"
#include "dmabuf.h"
#include "error.h"
#include "iface.h"
#include "provider.h"
#include "padded_attr.h"

/* FI_MR_BASIC and FI_MR_SCALABLE, whose names draw a warning from libfabric 2. */
#define MODE_BASIC (1 << 0)
#define MODE_SCALABLE (1 << 1)

/* FI_MR_RMA_EVENT binds only regions that are tied to a counter, which ours never are. */
#define MODES_HANDLED                                                                              \
	(FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_RMA_EVENT |      \
	 FI_MR_ENDPOINT | FI_MR_HMEM | FI_MR_COLLECTIVE)

/* A range of keys that gives this many collisions in a row counts as full. */
#define MAX_KEY_TRIES (UINT64_C(1) << 16)

struct fabric {
	struct fid_domain *domain;
	struct fid_ep *ep; /* NULL unless regions must be bound */
	int mode;
	uint32_t api_version;
	bool device_memory;
	uint64_t initiator_access, collective_access;
	uint64_t reg_flags;
	uint64_t first_key, key_count;
	_Atomic uint64_t keys_drawn;
	bool exporting;
	struct rgc_exports exports;
};

static int set_device(const struct fabric *fabric, uint32_t memory, struct fi_mr_attr *attr)
{
	uint32_t kind = REGCACHE_MEMORY_KIND(memory);

	if (kind == REGCACHE_MEMORY_HOST)
		return 0;
	/* A domain without FI_HMEM ignores `iface`, and would treat the range as the host's. */
	if (!fabric->device_memory || kind >= RGC_FABRIC_KINDS)
		return -ENOTSUP;
	attr->iface = rgc_fabric_iface(kind);
	/* Every kind's member of this union is an int. */
	attr->device.cuda = (int)REGCACHE_MEMORY_DEVICE(memory);
	return 0;
}

/*
 * Keys go round the whole range before one is used again, so that a peer's old key stays dead for
 * as long as possible. The provider knows which are taken, by us or by the host.
 */
static int reg_with_new_key(struct fabric *fabric, struct fi_mr_attr *attr, uint64_t flags,
			    struct fid_mr **mr)
{
	uint64_t tries = fabric->key_count < MAX_KEY_TRIES ? fabric->key_count : MAX_KEY_TRIES;
	uint64_t start = atomic_fetch_add(&fabric->keys_drawn, 1);

	for (uint64_t i = 0; i < tries; i++) {
		int ret;

		attr->requested_key = fabric->first_key + (start + i) % fabric->key_count;
		ret = fi_mr_regattr(fabric->domain, attr, flags, mr);
		if (ret != -FI_ENOKEY) {
			atomic_fetch_add(&fabric->keys_drawn, i);
			return ret;
		}
	}
	atomic_fetch_add(&fabric->keys_drawn, tries - 1);
	return -FI_ENOSPC;
}

static int bind_and_enable(struct fid_mr *mr, struct fid_ep *ep)
{
	int ret = fi_mr_bind(mr, &ep->fid, 0);

	return ret ? ret : fi_mr_enable(mr);
}

/* `attr` names the memory; this adds the rest. */
static int reg_described(struct fabric *fabric, const struct regcache_request *req,
			 struct fi_mr_attr *attr, uint64_t flags, struct regcache_region *region)
{
	bool provider_key = fabric->mode & FI_MR_PROV_KEY;
	bool key_given = req->flags & REGCACHE_PAIR_KEY_GIVEN;
	struct fid_mr *mr = NULL;
	int ret;

	if (provider_key && key_given)
		return -ENOTSUP;
	ret = set_device(fabric, req->memory, attr);
	if (ret)
		return ret;
	attr->iov_count = 1;
	attr->access = rgc_fabric_access(region->access, fabric->initiator_access) |
		       fabric->collective_access;
	attr->requested_key = key_given ? region->rkey : 0;
	flags |= fabric->reg_flags;

	if (provider_key || key_given)
		ret = fi_mr_regattr(fabric->domain, attr, flags, &mr);
	else
		ret = reg_with_new_key(fabric, attr, flags, &mr);
	/* A NIC gives a freed device buffer's key again while an idle region may still have it. */
	if (key_given && ret == -FI_ENOKEY)
		return -EAGAIN;
	if (ret)
		return rgc_fabric_errno(ret);

	ret = fabric->ep ? bind_and_enable(mr, fabric->ep) : 0;
	if (ret) {
		fi_close(&mr->fid);
		return rgc_fabric_errno(ret);
	}

	/* libfabric has no local keys, which leaves that field for the handle. */
	region->lkey = (uintptr_t)mr;
	region->rkey = provider_key ? fi_mr_key(mr) : attr->requested_key;
	region->desc = fi_mr_desc(mr);
	region->iova = fabric->mode & FI_MR_VIRT_ADDR ? region->addr : 0;
	return 0;
}

static int reg_dmabuf(struct fabric *fabric, const struct regcache_request *req,
		      struct regcache_region *region)
{
	union padded_attr padded = { { 0 } };
	struct rgc_fi_dmabuf dmabuf;

	if (fabric->api_version < RGC_FI_DMABUF_VERSION)
		return -ENOTSUP;
	if (rgc_fi_dmabuf_of(req, region, &dmabuf))
		return -EINVAL;
	padded.attr.mr_iov = (const void *)&dmabuf;
	return reg_described(fabric, req, &padded.attr, RGC_FI_MR_DMABUF, region);
}

static int reg_as_asked(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	struct iovec iov = { .iov_base = (void *)region->addr, .iov_len = region->len };
	union padded_attr padded = { { 0 } };

	if (req->flags & REGCACHE_GET_DMABUF)
		return reg_dmabuf(ctx, req, region);
	padded.attr.mr_iov = &iov;
	return reg_described(ctx, req, &padded.attr, 0, region);
}

static int fabric_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct fabric *fabric = ctx;

	if (!fabric->exporting || !rgc_is_exportable(req))
		return reg_as_asked(fabric, req, region);
	return rgc_reg_exporting(&fabric->exports, reg_as_asked, fabric, req, region);
}

static int fabric_dereg(void *ctx, struct regcache_region *region)
{
	(void)ctx;
	return rgc_fabric_errno(fi_close(&regcache_fabric_mr(region)->fid));
}

struct fid_mr *regcache_fabric_mr(const struct regcache_region *region)
{
	return region ? (struct fid_mr *)(uintptr_t)region->lkey : NULL;
}

/* The two modes from before libfabric 1.5 mean something only when they stand alone. */
static int mode_of(const struct fi_info *info)
{
	int mode = info->domain_attr->mr_mode;

	if ((mode & ~FI_MR_LOCAL) == MODE_BASIC)
		mode |= FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return mode & ~(MODE_BASIC | MODE_SCALABLE);
}

static int set_keys(struct fabric *fabric, size_t key_size,
		    const struct regcache_fabric_config *config)
{
	uint64_t greatest = FI_KEY_NOTAVAIL - 1, last;

	if (key_size && key_size < sizeof(uint64_t))
		greatest = (UINT64_C(1) << (8 * key_size)) - 1;
	last = config->last_key ? config->last_key : greatest;
	if (last > greatest || config->first_key > last)
		return -EINVAL;
	fabric->first_key = config->first_key;
	fabric->key_count = last - config->first_key + 1;
	return 0;
}

static int fabric_init(struct fabric *fabric, const struct fi_info *info,
		       const struct regcache_fabric_config *config)
{
	if (config->flags & ~(uint64_t)REGCACHE_FABRIC_EXPORT_DMABUF)
		return -EINVAL;
	fabric->mode = mode_of(info);
	if (fabric->mode & ~MODES_HANDLED)
		return -ENOTSUP;
	if (fabric->mode & FI_MR_ENDPOINT) {
		if (!config->ep)
			return -EINVAL;
		fabric->ep = config->ep;
	}

	fabric->api_version = info->fabric_attr->api_version;
	fabric->device_memory = info->caps & FI_HMEM;
	fabric->initiator_access = rgc_fabric_initiator_access(info);
	if (fabric->mode & FI_MR_COLLECTIVE)
		fabric->collective_access = info->caps & FI_COLLECTIVE;
	fabric->reg_flags =
		config->reg_flags | rgc_fabric_bypass_flag(info->fabric_attr->prov_name);
	/* Other providers ignore the descriptor, misread the request, or use it after the call. */
	fabric->exporting = config->flags & REGCACHE_FABRIC_EXPORT_DMABUF &&
			    fabric->device_memory && fabric->api_version >= RGC_FI_DMABUF_VERSION &&
			    rgc_fabric_is_over_ibverbs(info->fabric_attr->prov_name);

	if (fabric->mode & FI_MR_PROV_KEY)
		return 0;
	return set_keys(fabric, info->domain_attr->mr_key_size, config);
}

static void describe(struct fabric *fabric, const struct fi_info *info,
		     struct regcache_backend *backend)
{
	const bool over_ibverbs = rgc_fabric_is_over_ibverbs(info->fabric_attr->prov_name);
	struct regcache_backend ours = {
		.size = sizeof(ours),
		.ctx = fabric,
		.reg = fabric_reg,
		.dereg = fabric_dereg,
		.close = free,
		.access = REGCACHE_LOCAL_WRITE,
		.flags = rgc_fabric_backend_flags(info->fabric_attr->prov_name),
	};

	/* These two give the device's max_mr. For others mr_cnt is only the best number to have. */
	if (over_ibverbs)
		ours.max_regions = info->domain_attr->mr_cnt;
	if (info->caps & FI_RMA)
		ours.access |= REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE;
	if (info->caps & FI_ATOMIC)
		ours.access |= REGCACHE_REMOTE_ATOMIC;
	/* Under any other model the host serialises its calls, and our thread would break that. */
	if (info->domain_attr->threading == FI_THREAD_SAFE)
		ours.flags |= REGCACHE_BACKEND_ANY_THREAD;
	if (rgc_ibverbs_fork_harms(over_ibverbs))
		ours.flags |= REGCACHE_BACKEND_FLUSH_ON_FORK;
	rgc_backend_describe(backend, &ours);
}

int regcache_fabric_backend(struct fid_domain *domain, const struct fi_info *info,
			    const struct regcache_fabric_config *config,
			    struct regcache_backend *backend)
{
	struct regcache_fabric_config settings = { .size = sizeof(settings) };
	struct fabric *fabric;
	int ret;

	if (!domain || domain->fid.fclass != FI_CLASS_DOMAIN || !info || !info->domain_attr ||
	    !info->fabric_attr)
		return -EINVAL;
	if (rgc_backend_check(backend))
		return -EINVAL;
	if (config && rgc_sized_read(&settings, sizeof(settings), config, sizeof(config->size)))
		return -EINVAL;

	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return -ENOMEM;
	fabric->domain = domain;
	ret = fabric_init(fabric, info, &settings);
	if (ret) {
		free(fabric);
		return ret;
	}
	describe(fabric, info, backend);
	return 0;
}
