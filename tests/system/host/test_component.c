// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rcache component, loaded by Open MPI's own base and driven as a transport would. GPU memory
 * is the stand-in driver's.
 *
 * usage: regcache-run test_component
 */
#include <opal_config.h>
#include <opal/constants.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_params.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standin_cuda.h"
#include "support.h"

#define LEN (64 * KIB)
#define READ MCA_RCACHE_ACCESS_REMOTE_READ
#define WRITE MCA_RCACHE_ACCESS_REMOTE_WRITE
#define GPU MCA_RCACHE_FLAGS_CUDA_GPU_MEM

typedef mca_rcache_base_module_t rcache_t;
typedef mca_rcache_base_registration_t reg_t;

struct keyed {
	reg_t base;
	int key;
};

static struct device {
	atomic_int regs, live;
	int limit, error, dereg_error;
	size_t bar_size, bar_used;
} device;
static rcache_t *rcache;
static char *buf;

static int register_mem(void *data, void *base, size_t size, reg_t *reg)
{
	if (data != &device || base != reg->base || reg->bound != reg->base + size - 1)
		abort();
	if (device.error)
		return device.error;
	if (device.limit && device.live == device.limit)
		return OPAL_ERR_OUT_OF_RESOURCE;
	if (device.bar_size && reg->flags & GPU) {
		/* What btl/openib makes of ibv_reg_mr()'s EFAULT, as of any other error. */
		if (size > device.bar_size - device.bar_used)
			return OPAL_ERR_OUT_OF_RESOURCE;
		device.bar_used += size;
	}
	device.live++;
	((struct keyed *)reg)->key = ++device.regs;
	return OPAL_SUCCESS;
}

static int deregister_mem(void *data, reg_t *reg)
{
	if (data != &device || !((struct keyed *)reg)->key)
		abort();
	if (device.bar_size && reg->flags & GPU)
		device.bar_used -= (size_t)(reg->bound - reg->base) + 1;
	device.live--;
	return device.dereg_error;
}

static rcache_t *create(char *name)
{
	mca_rcache_base_resources_t resources = { name, &device, sizeof(struct keyed), register_mem,
						  deregister_mem };
	rcache_t *made = mca_rcache_base_module_create("grdma", NULL, &resources);

	assert_non_null(made);
	return made;
}

static reg_t *get(void *addr, size_t len, uint32_t flags, int32_t access)
{
	reg_t *reg;

	if (rcache->rcache_register(rcache, addr, len, flags, access, &reg) != OPAL_SUCCESS)
		abort();
	return reg;
}

/* Returns the key that the registration had. */
static int put(reg_t *reg)
{
	int key = ((struct keyed *)reg)->key;

	if (reg->rcache->rcache_deregister(reg->rcache, reg) != OPAL_SUCCESS)
		abort();
	return key;
}

static int start(void **state)
{
	device = (struct device){ 0 };
	opal_leave_pinned = *state ? 0 : 1;
	rcache = create("nic");
	buf = map_fenced(LEN);
	return 0;
}

static int finish(void **state)
{
	(void)state;
	mca_rcache_base_module_destroy(rcache);
	unmap_fenced(buf, LEN);
	return device.live;
}

static void registration_is_whole_pages_with_an_inclusive_bound(void **state)
{
	(void)state;
	for (uint32_t bypass = 0; bypass <= MCA_RCACHE_FLAGS_CACHE_BYPASS; bypass++) {
		reg_t *reg = get(buf + 1, page_size(), bypass, READ);

		assert_ptr_equal(reg->rcache, rcache);
		assert_ptr_equal(reg->base, buf);
		assert_ptr_equal(reg->bound, buf + 2 * page_size() - 1);
		assert_int_equal(reg->flags, bypass);
		assert_int_equal(reg->access_flags, READ);
		put(reg);
	}
}

static void hit_needs_the_rights(void **state)
{
	int key = put(get(buf, LEN, 0, READ));
	reg_t *reg;

	(void)state;
	assert_int_equal(put(get(buf + 5, 5, 0, READ)), key);
	reg = get(buf, LEN, 0, WRITE);
	assert_int_equal(reg->access_flags & (READ | WRITE), READ | WRITE);
	assert_int_not_equal(put(reg), key);
}

static void bypass_neither_hits_nor_stays(void **state)
{
	int key = put(get(buf, LEN, 0, READ));
	reg_t *reg = get(buf, LEN, MCA_RCACHE_FLAGS_CACHE_BYPASS, READ);

	(void)state;
	assert_int_equal(put(get(buf, LEN, 0, READ)), key);
	assert_int_not_equal(put(reg), key);
	assert_int_equal(device.live, 1);

	reg = get(buf, LEN, MCA_RCACHE_FLAGS_CACHE_BYPASS, READ);
	device.dereg_error = OPAL_ERROR;
	assert_int_equal(rcache->rcache_deregister(rcache, reg), OPAL_ERROR);
	device.dereg_error = OPAL_SUCCESS;
}

static void assert_shared_only_while_held(uint32_t flags)
{
	reg_t *reg = get(buf, LEN, flags, READ);

	put(get(buf, 100, 0, READ));
	put(get(buf, 100, 0, READ));
	assert_int_equal(device.regs, 1);
	put(reg);
	assert_int_equal(device.live, 0);
}

static void persistent_registration_is_shared_only_while_held(void **state)
{
	(void)state;
	assert_shared_only_while_held(MCA_RCACHE_FLAGS_PERSIST);
}

static void without_leave_pinned_nothing_stays(void **state)
{
	(void)state;
	assert_shared_only_while_held(0);
}

static void strong_ordering_is_not_served_by_a_relaxed_region(void **state)
{
	int relaxed = put(get(buf, LEN, 0, READ));
	int strong = put(get(buf, LEN, MCA_RCACHE_FLAGS_SO_MEM, READ));

	(void)state;
	assert_int_not_equal(strong, relaxed);
	assert_int_equal(put(get(buf, LEN, MCA_RCACHE_FLAGS_SO_MEM, READ)), strong);
	assert_int_equal(put(get(buf, LEN, 0, READ)), relaxed);

	assert_int_equal(rcache->rcache_invalidate_range(rcache, buf, 1), OPAL_SUCCESS);
	assert_int_not_equal(put(get(buf, LEN, MCA_RCACHE_FLAGS_SO_MEM, READ)), strong);
	assert_int_not_equal(put(get(buf, LEN, 0, READ)), relaxed);
}

static void device_memory_that_no_driver_knows_is_not_kept(void **state)
{
	int key = put(get(buf, LEN, MCA_RCACHE_FLAGS_CUDA_GPU_MEM, READ));

	(void)state;
	assert_int_not_equal(put(get(buf, LEN, MCA_RCACHE_FLAGS_CUDA_GPU_MEM, READ)), key);
}

static char *gpu_alloc(size_t len)
{
	rgc_cu_ptr addr;

	assert_int_equal(cuMemAlloc_v2(&addr, len), 0);
	return (char *)(uintptr_t)addr;
}

static void gpu_free(const char *addr)
{
	assert_int_equal(cuMemFree_v2((uintptr_t)addr), 0);
}

static unsigned sync_memops_at(const char *addr)
{
	unsigned sync;

	assert_int_equal(cuPointerGetAttribute(&sync, RGC_CU_SYNC_MEMOPS, (uintptr_t)addr), 0);
	return sync;
}

static void assert_each_registration_syncs_copies(void)
{
	static const uint32_t ways[] = { 0, MCA_RCACHE_FLAGS_PERSIST,
					 MCA_RCACHE_FLAGS_CACHE_BYPASS };
	/* It shares a page with the others, and is never registered. */
	char *neighbour = gpu_alloc(512);
	rgc_cu_ptr addr;
	unsigned flags;

	for (size_t i = 0; i < COUNT(ways); i++) {
		char *gpu = gpu_alloc(LEN);

		assert_false(sync_memops_at(gpu));
		put(get(gpu + 8, 8, GPU | ways[i], READ));
		assert_true(sync_memops_at(gpu));
		gpu_free(gpu);
	}
	assert_false(sync_memops_at(neighbour));
	gpu_free(neighbour);

	assert_int_equal(cuMemAllocManaged(&addr, LEN, TEST_CU_ATTACH_GLOBAL), 0);
	put(get((void *)(uintptr_t)addr, LEN, GPU, READ));
	assert_true(sync_memops_at((void *)(uintptr_t)addr));
	assert_int_equal(cuMemFree_v2(addr), 0);

	/* Memory that no context owns has no such attribute. */
	assert_int_equal(cuCtxSetFlags(TEST_CU_CTX_BLOCKING_SYNC), 0);
	assert_int_equal(cuMemAllocAsync(&addr, LEN, NULL), 0);
	put(get((void *)(uintptr_t)addr, LEN, GPU, READ));
	assert_int_equal(cuCtxGetFlags(&flags), 0);
	assert_int_equal(flags, TEST_CU_CTX_BLOCKING_SYNC | RGC_CU_CTX_SYNC_MEMOPS);
	assert_int_equal(cuMemFree_v2(addr), 0);
}

static void gpu_copies_become_synchronous_whether_kept_or_not(void **state)
{
	(void)state;
	assert_each_registration_syncs_copies();
}

static void gpu_copies_become_synchronous_with_the_cache_off(void **state)
{
	(void)state;
	mca_rcache_base_module_destroy(rcache);
	setenv("REGCACHE_DISABLE", "1", 1);
	rcache = create("nic");
	unsetenv("REGCACHE_DISABLE");
	assert_each_registration_syncs_copies();
	assert_int_equal(device.live, 0);
}

static void gpu_allocation_is_registered_whole_until_it_is_freed(void **state)
{
	char *gpu = gpu_alloc(LEN);
	reg_t *reg = get(gpu + 100, 8, GPU, READ);
	int key;

	(void)state;
	assert_ptr_equal(reg->base, gpu);
	assert_ptr_equal(reg->bound, gpu + LEN - 1);
	key = put(reg);
	assert_int_equal(put(get(gpu + LEN - 8, 8, GPU, READ)), key);
	gpu_free(gpu);
	assert_ptr_equal(gpu_alloc(LEN), gpu);
	assert_int_not_equal(put(get(gpu + 100, 8, GPU, READ)), key);
	gpu_free(gpu);
}

static void full_bar_evicts_and_a_larger_allocation_is_registered_in_part(void **state)
{
	char *gpu[5], *large = gpu_alloc(16 * LEN);
	int key;

	(void)state;
	device.bar_size = 2 * LEN;
	for (size_t i = 0; i < COUNT(gpu); i++) {
		gpu[i] = gpu_alloc(LEN);
		key = put(get(gpu[i], LEN, GPU, READ));
		assert_int_equal(put(get(gpu[i], LEN, GPU, READ)), key);
	}
	key = put(get(large + LEN, LEN, GPU, READ));
	assert_int_equal(put(get(large + LEN, LEN, GPU, READ)), key);
	assert_true(sync_memops_at(large));
	gpu_free(large);
	for (size_t i = 0; i < COUNT(gpu); i++)
		gpu_free(gpu[i]);
}

static void find_never_registers(void **state)
{
	reg_t *reg = (reg_t *)buf;
	int key;

	(void)state;
	assert_int_equal(rcache->rcache_find(rcache, buf, LEN, &reg), OPAL_SUCCESS);
	assert_null(reg);
	key = put(get(buf, LEN, 0, READ));
	assert_int_equal(rcache->rcache_find(rcache, buf, LEN, &reg), OPAL_SUCCESS);
	assert_non_null(reg);
	assert_false(rcache->rcache_evict(rcache));
	assert_int_equal(put(reg), key);
	assert_true(rcache->rcache_evict(rcache));
	assert_int_equal(device.live, 0);
}

/* Open MPI's own cache ends the process when a held registration loses its pages. */
static void replaced_pages_are_registered_afresh(void **state)
{
	int key = put(get(buf, LEN, 0, READ));
	reg_t *held;

	(void)state;
	assert_ptr_equal(mmap(buf, LEN, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 buf);
	held = get(buf, LEN, 0, READ);
	assert_int_equal(madvise(buf, LEN, MADV_DONTNEED), 0);
	assert_int_equal(put(get(buf, LEN, 0, READ)), key + 2);
	assert_int_equal(put(held), key + 1);
}

static void full_device_evicts_from_its_other_modules_only(void **state)
{
	rcache_t *own = rcache, *sibling = create("nic"), *stranger = create("other");
	reg_t *held, *reg;

	(void)state;
	rcache = stranger;
	put(get(buf, LEN, 0, READ));
	rcache = sibling;
	put(get(buf, LEN, 0, READ));
	rcache = own;
	device.limit = 2;
	held = get(buf, 1, 0, READ);
	assert_int_equal(rcache->rcache_register(rcache, buf, LEN, 0, READ, &reg),
			 OPAL_ERR_OUT_OF_RESOURCE);
	assert_null(reg);
	device.error = OPAL_ERR_PERM;
	assert_int_equal(rcache->rcache_register(rcache, buf, LEN, 0, READ, &reg), OPAL_ERR_PERM);
	put(held);
	mca_rcache_base_module_destroy(sibling);
	mca_rcache_base_module_destroy(stranger);
}

static void *reuse(void *arg)
{
	char *own = map_fenced(LEN);
	int last = 0;

	for (int round = 0; round < 500; round++) {
		int key = put(get(own, LEN, 0, READ));

		*(int *)arg += key == last;
		last = key;
		put(get(buf, LEN, round % 2 ? MCA_RCACHE_FLAGS_PERSIST : 0, READ));
		madvise(own, LEN, MADV_DONTNEED);
	}
	unmap_fenced(own, LEN);
	return NULL;
}

static void threads_never_see_discarded_pages(void **state)
{
	pthread_t threads[4];
	int stale[COUNT(threads)] = { 0 };

	(void)state;
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, reuse, &stale[i]), 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
	for (size_t i = 0; i < COUNT(threads); i++)
		assert_int_equal(stale[i], 0);
}

static void idle_registrations_go_before_a_fork_that_would_hide_their_pages(void **state)
{
	(void)state;
	mca_rcache_base_module_destroy(rcache);
	setenv("RDMAV_FORK_SAFE", "1", 1);
	rcache = create("nic");
	unsetenv("RDMAV_FORK_SAFE");
	put(get(buf, LEN, 0, READ));
	assert_int_equal(device.live, 1);
	if (!fork())
		_exit(0);
	wait(NULL);
	assert_int_equal(device.live, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(registration_is_whole_pages_with_an_inclusive_bound),
		TEST(hit_needs_the_rights),
		TEST(bypass_neither_hits_nor_stays),
		TEST(persistent_registration_is_shared_only_while_held),
		cmocka_unit_test_prestate_setup_teardown(without_leave_pinned_nothing_stays, start,
							 finish, "unpinned"),
		TEST(strong_ordering_is_not_served_by_a_relaxed_region),
		TEST(device_memory_that_no_driver_knows_is_not_kept),
		TEST(gpu_copies_become_synchronous_whether_kept_or_not),
		TEST(gpu_copies_become_synchronous_with_the_cache_off),
		TEST(gpu_allocation_is_registered_whole_until_it_is_freed),
		TEST(full_bar_evicts_and_a_larger_allocation_is_registered_in_part),
		TEST(find_never_registers),
		TEST(replaced_pages_are_registered_afresh),
		TEST(full_device_evicts_from_its_other_modules_only),
		TEST(idle_registrations_go_before_a_fork_that_would_hide_their_pages),
		TEST(threads_never_see_discarded_pages),
	};
	void *context;
	int failed;

	if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
		return 1;
	if (opal_init(&argc, &argv) || mca_base_framework_open(&opal_rcache_base_framework, 0))
		return 1;
	opal_set_using_threads(true);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	mca_base_framework_close(&opal_rcache_base_framework);
	opal_finalize();
	return failed;
}
