/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libfabric hook. A provider finds its own structures from the fids that it is handed, so a
 * fabric or domain cannot be wrapped without wrapping every object below it. Instead each keeps
 * its fid, whose tables are pointed at edited copies; the address of a copy leads to our state.
 */
#ifndef RGC_HOST_FABRIC_HOOK_H
#define RGC_HOST_FABRIC_HOOK_H

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/types.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include <regcache.h>

#include "common.h"
#include "passed.h"

/* Why a registration goes to the provider untouched. */
enum hook_reason {
	HOOK_CACHEABLE,
	HOOK_CALLER_KEYS,
	HOOK_OFFSETS,
	HOOK_BINDING,
	HOOK_MR_MODE,
	HOOK_ASYNC,
	HOOK_AUTH_KEY,
	HOOK_IOVS,
	HOOK_EMPTY,
	HOOK_DEVICE,
	HOOK_FLAGS,
	HOOK_ATTRIBUTES,
	HOOK_FAILED,
	HOOK_NESTED, /* another cache's miss. It is not counted */
	HOOK_REASONS,
};

#define HOOK_BAR_RANGES 8

struct hook_domain {
	/* The copies that the fid points at, and the provider's own tables. */
	struct fi_ops fid_ops;
	struct fi_ops_mr mr_ops;
	struct fi_ops *real_fid_ops;
	struct fi_ops_mr *real_mr_ops;

	struct fid_domain *fid;
	uint32_t api_version;
	uint32_t backend_flags;	   /* those that its provider calls for */
	uint64_t initiator_access; /* what every region gets of FI_READ and FI_WRITE */
	/* For every registration. Open MPI turns libfabric's cache on again, by giving it a
	 * monitor. */
	uint64_t bypass_flag;
	bool has_hmem;
	bool keeps_descriptors; /* its provider uses a dmabuf's fd after the registration */
	_Atomic enum hook_reason reason; /* one that holds for every registration */
	atomic_bool closing;

	/* Opened at the first cacheable registration: many domains never make one. */
	struct regcache *_Atomic cache;
	struct regcache_monitor
		*_Atomic monitors[RGC_HOST_KINDS]; /* of devices; opened as needed */
	pthread_mutex_t open_lock;
	bool open_failed; /* under open_lock */

	unsigned int opens;	      /* under rgc_hook_lock */
	LIST_ENTRY(hook_domain) link; /* under rgc_hook_lock */
	char name[RGC_HOST_NAME_SIZE];
	struct rgc_passed passed;
};

/* Guards the editing of fids. Never held across a call to a provider, which may open another. */
extern pthread_mutex_t rgc_hook_lock;
extern const struct fi_ops_mr rgc_hook_mr_ops;

/* A domain that cannot be hooked for want of memory works as it did. */
void rgc_hook_domain(struct fid_domain *fid, const struct fi_info *info, const char *provider,
		     uint32_t api_version);

/* cache.c */
/* `req` names a kind of memory, and gets its device. */
enum hook_reason rgc_hook_get(struct hook_domain *domain, struct regcache_request *req,
			      const struct regcache_region **region);
/* False if a region is still held. */
bool rgc_hook_close_cache(struct hook_domain *domain);
/*
 * True if a call that was passed through found the device full, and idle regions have made way.
 * -FI_EINVAL may as well mean a bad request, so that is `tested`, once.
 */
bool rgc_hook_made_room(struct hook_domain *domain, int ret, bool *tested);
/* After its EFAULT, which may be a full BAR: true if the cache has found room for these ranges. */
bool rgc_hook_made_room_in_bar(struct hook_domain *domain, const struct regcache_request *reqs,
			       size_t count);

static inline struct fid_mr **rgc_hook_real_mr(const struct regcache_region *region)
{
	return regcache_region_data(region);
}

/* handle.c. The handle takes over the hold on `region`. NULL: out of memory. */
struct fid_mr *rgc_hook_handle(struct hook_domain *domain, const struct regcache_request *req,
			       const struct regcache_region *region, void *context);
/* The provider's region behind a handle. Any other is returned as it is. */
struct fid_mr *rgc_hook_unwrap(struct fid_mr *mr);

/* These two need rgc_hook_lock. Closing prints the domain's line. */
void rgc_hook_report_open(struct hook_domain *domain);
void rgc_hook_report_close(struct hook_domain *domain);
/* Prints the lines of the domains that are still open. */
void rgc_hook_report_exit(void);

/*
 * Copies a table from a libfabric older or newer than our headers into a zeroed one. The members
 * before `optional` have always existed, and libfabric calls them whatever `size` says.
 */
#define HOOK_COPY_OPS(to, from, optional)                                                          \
	do {                                                                                       \
		size_t least_ = (size_t)((char *)&(to)->optional - (char *)(to));                  \
		size_t size_ = (from)->size < sizeof(*(to)) ? (from)->size : sizeof(*(to));        \
                                                                                                   \
		memcpy(to, from, size_ > least_ ? size_ : least_);                                 \
		(to)->size = size_;                                                                \
	} while (0)

#endif
