// SPDX-License-Identifier: BSD-2-Clause
#include "request.h"

#include <regcache/device.h>

#include "../../backend/fabric/access.h"
#include "../../backend/fabric/iface.h"

#define ACCESS_LOCAL_READ (FI_SEND | FI_WRITE)
#define ACCESS_LOCAL_WRITE (FI_RECV | FI_READ)
#define ACCESS_KNOWN (ACCESS_LOCAL_READ | ACCESS_LOCAL_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

/*
 * A request's space holds all that the provider is told beyond the range and the rights, so that
 * registrations which differ in that share no region. Providers pick their protocols by the flags
 * and the device, and it is for them to refuse a dmabuf or rights beyond the domain's.
 */
#define SPACE_KIND UINT64_C(0xff)
#define SPACE_ACCESS RGC_FI_INITIATOR
#define SPACE_DMABUF (UINT64_C(1) << 16)
#define SPACE_DEVICE_ONLY (UINT64_C(1) << 17)
#define SPACE_DEVICE_SHIFT 32 /* fi_mr_attr.device, which need not be the runtime's number */

_Static_assert(SPACE_ACCESS > SPACE_KIND && !(SPACE_ACCESS & SPACE_KIND) &&
		       SPACE_ACCESS < SPACE_DMABUF,
	       "the parts of a space do not overlap");

/* A program's structure ends where the version of the API that it asked for ends. */
struct attr_tail rgc_hook_read_tail(const struct hook_domain *domain, const struct fi_mr_attr *attr)
{
	struct attr_tail tail = { 0 };
	size_t size = 0;

	if (domain->api_version >= FI_VERSION(2, 0))
		size = sizeof(tail);
	else if (domain->api_version >= FI_VERSION(1, 22))
		size = offsetof(struct attr_tail, base_mr);
	else if (domain->api_version >= FI_VERSION(1, 19))
		size = offsetof(struct attr_tail, page_size);
	memcpy(&tail, (const char *)attr + ATTR_TAIL_OFFSET, size);
	return tail;
}

static uint64_t space_of(uint32_t kind, const struct fi_mr_attr *attr)
{
	/* Every kind's member of this union is an int. */
	return kind ? kind | (uint64_t)(uint32_t)attr->device.cuda << SPACE_DEVICE_SHIFT : 0;
}

/* Without FI_HMEM providers ignore `iface` and what follows it, so those may hold anything. */
static uint32_t kind_of(const struct hook_domain *domain, const struct fi_mr_attr *attr)
{
	return domain->has_hmem ? rgc_fabric_kind(attr->iface) : REGCACHE_MEMORY_HOST;
}

static bool is_dmabuf(const struct hook_domain *domain, uint64_t flags)
{
	return flags & RGC_FI_MR_DMABUF && domain->api_version >= RGC_FI_DMABUF_VERSION;
}

static enum hook_reason read_flags(const struct hook_domain *domain, uint64_t flags,
				   struct regcache_request *req)
{
	if (is_dmabuf(domain, flags)) {
		/* Nothing ties an address of the host's to the dmabuf. */
		if (!req->memory || domain->keeps_descriptors)
			return HOOK_FLAGS;
		req->flags = REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP;
		req->space |= SPACE_DMABUF;
		flags &= ~RGC_FI_MR_DMABUF;
	}
	if (req->memory && flags & FI_HMEM_DEVICE_ONLY) {
		req->space |= SPACE_DEVICE_ONLY;
		flags &= ~FI_HMEM_DEVICE_ONLY;
	}
	/* A runtime's host memory: its monitor cannot vouch for the pages. */
	if (req->memory && flags & FI_HMEM_HOST_ALLOC)
		return HOOK_DEVICE;
	return flags ? HOOK_FLAGS : HOOK_CACHEABLE;
}

static void set_dmabuf(const struct rgc_fi_dmabuf *dmabuf, struct regcache_request *req)
{
	req->addr = (uintptr_t)dmabuf->base_addr + dmabuf->offset;
	req->len = dmabuf->len;
	req->fd = dmabuf->fd;
	req->fd_offset = dmabuf->offset;
}

static enum hook_reason read_dmabuf(const struct rgc_fi_dmabuf *theirs,
				    struct regcache_request *req)
{
	struct rgc_fi_dmabuf dmabuf;

	memcpy(&dmabuf, theirs, sizeof(dmabuf));
	if (!dmabuf.len)
		return HOOK_EMPTY;
	/* A program that has not mapped its dmabufs gives NULL for all of them. */
	if (!dmabuf.base_addr || dmabuf.fd < 0 ||
	    dmabuf.offset > UINTPTR_MAX - (uintptr_t)dmabuf.base_addr)
		return HOOK_FLAGS;
	set_dmabuf(&dmabuf, req);
	return HOOK_CACHEABLE;
}

/* Comes after the flags: with some of them mr_iov is no iovec. */
static enum hook_reason read_range(const struct fi_mr_attr *attr, struct regcache_request *req)
{
	if (attr->iov_count > 1)
		return HOOK_IOVS;
	if (!attr->iov_count || !attr->mr_iov)
		return HOOK_EMPTY;
	if (req->flags & REGCACHE_GET_DMABUF)
		return read_dmabuf((const void *)attr->mr_iov, req);
	req->addr = (uintptr_t)attr->mr_iov->iov_base;
	req->len = attr->mr_iov->iov_len;
	return req->addr && req->len ? HOOK_CACHEABLE : HOOK_EMPTY;
}

static enum hook_reason read_access(const struct hook_domain *domain, uint64_t access,
				    struct regcache_request *req)
{
	/* Providers differ on what no rights at all should mean. */
	if (!access || access & ~ACCESS_KNOWN)
		return HOOK_ATTRIBUTES;
	if (access & ACCESS_LOCAL_WRITE)
		req->access |= REGCACHE_LOCAL_WRITE;
	if (access & FI_REMOTE_READ)
		req->access |= REGCACHE_REMOTE_READ;
	if (access & FI_REMOTE_WRITE)
		req->access |= REGCACHE_REMOTE_WRITE;
	req->space |= access & SPACE_ACCESS & ~domain->initiator_access;
	return HOOK_CACHEABLE;
}

enum hook_reason rgc_hook_read_request(const struct hook_domain *domain,
				       const struct fi_mr_attr *attr, const struct attr_tail *tail,
				       uint64_t flags, struct regcache_request *req)
{
	const uint32_t kind = kind_of(domain, attr);
	enum hook_reason reason;

	if (domain->api_version >= FI_VERSION(1, 5) && attr->auth_key_size)
		return HOOK_AUTH_KEY;
	/* Providers keep hmem_data with the region, and its owner may free it after fi_close(). */
	if (kind >= RGC_HOST_KINDS || (domain->has_hmem && tail->hmem_data))
		return HOOK_DEVICE;
	if (tail->page_size || tail->base_mr || tail->sub_mr_cnt)
		return HOOK_ATTRIBUTES;

	*req = (struct regcache_request){ .size = sizeof(*req),
					  .space = space_of(kind, attr),
					  .memory = kind };
	reason = read_flags(domain, flags, req);
	if (reason == HOOK_CACHEABLE)
		reason = read_range(attr, req);
	if (reason != HOOK_CACHEABLE)
		return reason;
	return attr->offset ? HOOK_OFFSETS : read_access(domain, attr->access, req);
}

int rgc_hook_write_call(const struct hook_domain *domain, const struct regcache_request *req,
			const struct regcache_region *region, struct hook_call *call)
{
	struct fi_mr_attr *attr = &call->padded.attr;

	memset(call, 0, sizeof(*call));
	call->iov = (struct iovec){ .iov_base = (void *)region->addr, .iov_len = region->len };
	attr->mr_iov = &call->iov;
	attr->iov_count = 1;
	attr->access = rgc_fabric_access(region->access,
					 domain->initiator_access | (req->space & SPACE_ACCESS));
	/* The cache tests for a full NIC with host memory, in any space. */
	if (!req->memory)
		return 0;
	attr->iface = rgc_fabric_iface(REGCACHE_MEMORY_KIND(req->memory));
	attr->device.cuda = (int)(req->space >> SPACE_DEVICE_SHIFT);
	if (req->space & SPACE_DEVICE_ONLY)
		call->flags |= FI_HMEM_DEVICE_ONLY;
	if (!(req->flags & REGCACHE_GET_DMABUF))
		return 0;
	call->flags |= RGC_FI_MR_DMABUF;
	return rgc_fi_dmabuf_of(req, region, &call->dmabuf);
}

size_t rgc_hook_read_bar_ranges(const struct hook_domain *domain, const struct fi_mr_attr *attr,
				uint64_t flags, struct regcache_request reqs[HOOK_BAR_RANGES])
{
	const uint32_t kind = kind_of(domain, attr);
	struct regcache_request req = { .size = sizeof(req), .flags = REGCACHE_GET_PRIVATE };
	struct rgc_fi_dmabuf dmabuf;
	size_t count = 0;

	if (!kind || kind >= RGC_HOST_KINDS || !attr->iov_count || !attr->mr_iov)
		return 0;
	req.space = space_of(kind, attr);
	if (is_dmabuf(domain, flags)) {
		memcpy(&dmabuf, attr->mr_iov, sizeof(dmabuf));
		set_dmabuf(&dmabuf, &req);
		req.flags = REGCACHE_GET_DMABUF;
		/* Its address may be made up. */
		if (regcache_memory_of((const void *)req.addr, &req.memory) || !req.memory)
			req.memory = REGCACHE_MEMORY(kind, (uint32_t)attr->device.cuda & 0xffffff);
		reqs[0] = req;
		return 1;
	}
	for (size_t i = 0; i < attr->iov_count && count < HOOK_BAR_RANGES; i++) {
		req.addr = (uintptr_t)attr->mr_iov[i].iov_base;
		req.len = attr->mr_iov[i].iov_len;
		if (!regcache_memory_of(attr->mr_iov[i].iov_base, &req.memory) && req.memory)
			reqs[count++] = req;
	}
	return count;
}
