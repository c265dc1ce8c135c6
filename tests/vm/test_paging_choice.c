/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When the verbs backend uses on-demand paging, and for which regions. Real devices have few of the
 * possible capabilities, so this file stands in for the calls into libibverbs. It pins nothing.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <regcache/verbs.h>

#include "support.h"

#define LEN (32 * KIB)
#define EVERY_OPERATION                                                                            \
	(IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |                     \
	 IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV)

static struct {
	struct verbs_context verbs;
	struct ibv_pd pd;
	struct ibv_device_attr_ex attr;
	int query_error, paging_error;
	unsigned pinned, paged; /* registrations so far */
	unsigned last_flags;
} device;

static struct regcache_backend backend;
static struct regcache *cache;
static char *buffer;

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	(void)context;
	*attr = device.attr.orig_attr;
	return 0;
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	(void)context;
	(void)input;
	(void)size;
	if (!device.query_error)
		*attr = device.attr;
	return device.query_error;
}

/* So that the backend does not ask a real provider about this device. */
int efadv_query_device(void);
int efadv_query_device(void)
{
	return EOPNOTSUPP;
}

/* The header's ibv_reg_mr() leads here. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t len, uint64_t iova,
				unsigned flags)
{
	bool paged = flags & IBV_ACCESS_ON_DEMAND;

	(void)pd;
	(void)addr;
	(void)len;
	(void)iova;
	if (paged && device.paging_error) {
		errno = device.paging_error;
		return NULL;
	}
	++*(paged ? &device.paged : &device.pinned);
	device.last_flags = flags;
	return calloc(1, sizeof(struct ibv_mr));
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len, uint64_t iova,
				 int fd, int flags)
{
	(void)fd;
	return ibv_reg_mr_iova2(pd, (void *)(uintptr_t)offset, len, iova, (unsigned)flags);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	free(mr);
	return 0;
}

static int setup(void **state)
{
	(void)state;
	device = (__typeof__(device)){
		.verbs.sz = sizeof(device.verbs),
		.verbs.query_device_ex = query_device_ex,
		.verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED,
		.pd.context = &device.verbs.context,
		.attr.orig_attr = { .atomic_cap = IBV_ATOMIC_HCA, .max_srq = 16 },
		.attr.odp_caps.general_caps = IBV_ODP_SUPPORT,
		.attr.odp_caps.per_transport_caps.rc_odp_caps = EVERY_OPERATION,
	};
	buffer = map_fenced(LEN);
	return 0;
}

static void close_cache(void)
{
	if (cache)
		assert_int_equal(regcache_close(cache), 0);
	cache = NULL;
}

static int teardown(void **state)
{
	(void)state;
	close_cache();
	unmap_fenced(buffer, LEN);
	return 0;
}

static void open_with(uint32_t flags)
{
	close_cache();
	device.pinned = device.paged = 0;
	backend = (struct regcache_backend){ .size = sizeof(backend) };
	assert_int_equal(regcache_verbs_backend(&device.pd, flags, &backend), 0);
	assert_int_equal(regcache_open(&backend, NULL, &cache), 0);
}

/* The backend's word, what the device was asked for and whether the cache watches must agree. */
static bool pages_on_demand(uint32_t flags)
{
	bool on_demand;

	open_with(flags);
	on_demand = backend.flags & REGCACHE_BACKEND_ON_DEMAND;
	cycle(cache, buffer, LEN, backend.access);
	assert_int_equal(madvise(buffer, LEN, MADV_DONTNEED), 0);
	cycle(cache, buffer, LEN, backend.access);
	assert_int_equal(device.paged, on_demand ? 1 : 0);
	assert_int_equal(device.pinned, on_demand ? 0 : 2);
	return on_demand;
}

static void paging_is_used_only_on_request(void **state)
{
	(void)state;
	assert_false(pages_on_demand(0));
	assert_false(pages_on_demand(REGCACHE_VERBS_RELAXED_ORDERING));
	assert_true(pages_on_demand(REGCACHE_VERBS_ON_DEMAND));
	assert_true(pages_on_demand(REGCACHE_VERBS_ON_DEMAND | REGCACHE_VERBS_RELAXED_ORDERING));
	assert_true(device.last_flags & IBV_ACCESS_RELAXED_ORDERING);
}

static void any_operation_that_cannot_page_means_pins_with_every_right(void **state)
{
	(void)state;
	device.attr.odp_caps.per_transport_caps.uc_odp_caps = EVERY_OPERATION;
	device.attr.odp_caps.per_transport_caps.ud_odp_caps = EVERY_OPERATION;
	for (uint32_t lacking = 1; lacking & EVERY_OPERATION; lacking <<= 1) {
		device.attr.odp_caps.per_transport_caps.rc_odp_caps = EVERY_OPERATION & ~lacking;
		assert_false(pages_on_demand(REGCACHE_VERBS_ON_DEMAND));
		assert_true(backend.access & REGCACHE_REMOTE_ATOMIC);
	}
}

static void operations_that_the_device_lacks_need_not_page(void **state)
{
	(void)state;
	device.attr.orig_attr = (struct ibv_device_attr){ .atomic_cap = IBV_ATOMIC_NONE };
	device.attr.odp_caps.per_transport_caps.rc_odp_caps &=
		~(uint32_t)(IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV);
	assert_true(pages_on_demand(REGCACHE_VERBS_ON_DEMAND));
	assert_false(backend.access & REGCACHE_REMOTE_ATOMIC);
}

static void device_that_has_no_paging_or_cannot_be_asked_gets_pins(void **state)
{
	(void)state;
	device.query_error = EOPNOTSUPP;
	assert_false(pages_on_demand(REGCACHE_VERBS_ON_DEMAND));
	device.query_error = 0;
	device.attr.odp_caps.general_caps = 0;
	assert_false(pages_on_demand(REGCACHE_VERBS_ON_DEMAND));
}

static void failed_query_and_unknown_flag_leave_the_backend_unchanged(void **state)
{
	const struct regcache_backend before = backend =
		(struct regcache_backend){ .size = sizeof(backend) };

	(void)state;
	assert_int_equal(regcache_verbs_backend(&device.pd, UINT32_C(1) << 31, &backend), -EINVAL);
	device.query_error = EIO;
	assert_int_equal(regcache_verbs_backend(&device.pd, REGCACHE_VERBS_ON_DEMAND, &backend),
			 -EIO);
	assert_memory_equal(&backend, &before, sizeof(backend));
}

static void refused_region_is_never_pinned_instead(void **state)
{
	static const int errors[] = { EINVAL, EFAULT, EOPNOTSUPP, ENOMEM };
	const struct regcache_region *region;

	(void)state;
	open_with(REGCACHE_VERBS_ON_DEMAND);
	for (size_t i = 0; i < COUNT(errors); i++) {
		device.paging_error = errors[i];
		assert_int_equal(regcache_get(cache, buffer + 1, 1, 0, &region), -errors[i]);
	}
	assert_int_equal(device.pinned, 0);
}

static void get_twice(uint32_t flags, uint32_t memory)
{
	const struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)buffer,
		.len = LEN,
		.flags = flags,
		.memory = memory,
	};
	const struct regcache_region *region;

	for (int i = 0; i < 2; i++) {
		assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
		regcache_put(cache, region);
	}
}

static void other_memory_is_pinned_and_not_kept_unwatched(void **state)
{
	(void)state;
	open_with(REGCACHE_VERBS_ON_DEMAND);
	get_twice(0, REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1));
	get_twice(0, REGCACHE_MEMORY(200, 0));
	get_twice(REGCACHE_GET_DMABUF, REGCACHE_MEMORY_HOST);
	assert_int_equal(device.pinned, 6);
	assert_int_equal(device.paged, 0);

	/* A device's number does not make host memory another kind. */
	get_twice(0, REGCACHE_MEMORY(REGCACHE_MEMORY_HOST, 1));
	assert_int_equal(device.pinned, 6);
	assert_int_equal(device.paged, 1);
}

/* A dmabuf's region does not follow its address, and this cache is watching nothing. */
static void host_dmabuf_is_not_kept_unwatched(void **state)
{
	struct regcache_request req = {
		.size = sizeof(req),
		.addr = (uintptr_t)buffer,
		.len = LEN,
		.flags = REGCACHE_GET_DMABUF | REGCACHE_GET_KEEP,
		.fd = memfd_create("dmabuf", 0),
	};
	const struct regcache_region *region;

	(void)state;
	assert_int_equal(ftruncate(req.fd, LEN), 0);
	assert_ptr_equal(mmap(buffer, LEN, PROT_READ, MAP_SHARED | MAP_FIXED, req.fd, 0), buffer);
	open_with(REGCACHE_VERBS_ON_DEMAND | REGCACHE_VERBS_EXPORT_DMABUF);
	for (unsigned i = 1; i <= 2; i++) {
		assert_int_equal(regcache_get_ex(cache, &req, &region), 0);
		regcache_put(cache, region);
		assert_int_equal(device.pinned, i);
	}
	cycle(cache, buffer, LEN, 0);
	assert_int_equal(device.paged, 1);
	close(req.fd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(paging_is_used_only_on_request),
		TEST(any_operation_that_cannot_page_means_pins_with_every_right),
		TEST(operations_that_the_device_lacks_need_not_page),
		TEST(device_that_has_no_paging_or_cannot_be_asked_gets_pins),
		TEST(failed_query_and_unknown_flag_leave_the_backend_unchanged),
		TEST(refused_region_is_never_pinned_instead),
		TEST(other_memory_is_pinned_and_not_kept_unwatched),
		TEST(host_dmabuf_is_not_kept_unwatched),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
