/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * CUDA IPC imports between real processes, on whichever libcuda.so.1 the loader finds.
 *
 * usage: test-cuda-ipc [--may-skip | PATTERN]
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda_ipc_rig.h"
#include "device/cuda_ipc_desc.h"
#include "support.h"

#define SMALL (4 * KIB)
#define BLOCK STANDIN_CUDA_BLOCK
#define NEVER UINT64_MAX

typedef const struct regcache_cuda_ipc_mapping *mapping_t;

static struct regcache_cuda_ipc *ipc;
static struct owner owner;

static bool on_standin(void)
{
	return cu.ipc_get;
}

static void need_standin(void)
{
	if (!on_standin())
		skip_because("only the stand-in can be made to do this");
}

static struct regcache_stats stats(void)
{
	return stats_of(regcache_cuda_ipc_cache(ipc));
}

/* By the cache's count, and by the driver's where it can be had. */
static void assert_imports(uint64_t count)
{
	assert_int_equal(stats().regions, count);
	if (on_standin())
		assert_int_equal(cu.ipc_get(STANDIN_IPC_IMPORTS), count);
}

static void reopen(struct regcache_cuda_ipc_config config)
{
	config.size = sizeof(config);
	assert_int_equal(regcache_cuda_ipc_close(ipc), 0);
	assert_int_equal(regcache_cuda_ipc_open(&config, &ipc), 0);
}

static rgc_cu_ptr device_address(const void *local)
{
	return (uintptr_t)local;
}

/* Maps a whole buffer and compares every byte. -EILSEQ: they are wrong. */
static int map_in(struct regcache_cuda_ipc *cache, const struct buffer *buffer, mapping_t *mapping,
		  rgc_cu_ptr *addr)
{
	void *local;
	size_t len;
	int err = regcache_cuda_ipc_map(cache, &buffer->desc, &local, &len, mapping);

	if (err)
		return err;
	*addr = device_address(local);
	if (len == buffer->size && holds(*addr, len, buffer->seed, 0))
		return 0;
	regcache_cuda_ipc_unmap(cache, *mapping);
	return -EILSEQ;
}

static int use_in(struct regcache_cuda_ipc *cache, const struct buffer *buffer)
{
	mapping_t mapping;
	rgc_cu_ptr addr;
	int err = map_in(cache, buffer, &mapping, &addr);

	if (!err)
		regcache_cuda_ipc_unmap(cache, mapping);
	return err;
}

static int use(const struct buffer *buffer)
{
	return use_in(ipc, buffer);
}

static struct buffer imported(size_t size)
{
	struct buffer buffer = owner_alloc(&owner, size);

	assert_int_equal(use(&buffer), 0);
	return buffer;
}

static mapping_t hold(const struct buffer *buffer, rgc_cu_ptr *addr)
{
	mapping_t mapping = NULL;
	rgc_cu_ptr local = 0;

	assert_int_equal(map_in(ipc, buffer, &mapping, &local), 0);
	if (addr)
		*addr = local;
	return mapping;
}

/* A real driver need not reuse an address, and then there is nothing to test. */
static void need_overlap(const struct buffer *a, const struct buffer *b)
{
	if (a->addr < b->addr + b->size && b->addr < a->addr + a->size)
		return;
	assert_false(on_standin());
	skip_because("the driver did not reuse the address");
}

static int start(void **state)
{
	(void)state;
	for (int which = 0; on_standin() && which < STANDIN_IPC_VALUES; which++)
		cu.ipc_set(which, 0);
	owner_start(&owner);
	return regcache_cuda_ipc_open(NULL, &ipc);
}

static int finish(void **state)
{
	(void)state;
	assert_int_equal(stats().dereg_errors, 0);
	assert_int_equal(regcache_cuda_ipc_close(ipc), 0);
	owner_stop(&owner);
	return on_standin() && cu.ipc_get(STANDIN_IPC_IMPORTS);
}

static void a_thousand_slices_are_one_import(void **state)
{
	const size_t slice = 1000;
	struct buffer buffer = owner_alloc(&owner, 1000 * slice);

	(void)state;
	for (size_t offset = buffer.size; offset;) {
		struct regcache_cuda_ipc_desc desc =
			owner_describe(&owner, &buffer, offset -= slice, slice);
		mapping_t mapping;
		void *local;
		size_t len;

		assert_int_equal(regcache_cuda_ipc_map(ipc, &desc, &local, &len, &mapping), 0);
		assert_int_equal(len, slice);
		assert_true(holds(device_address(local), len, buffer.seed, offset));
		assert_true(fill(device_address(local), len, 0, offset));
		regcache_cuda_ipc_unmap(ipc, mapping);
	}
	assert_true(owner_sees(&owner, &buffer, 0));
	assert_int_equal(stats().misses, 1);
	assert_int_equal(stats().hits, 999);
	assert_int_equal(stats().bytes, buffer.size);
	assert_imports(1);
}

static void a_hit_makes_no_driver_call(void **state)
{
	struct buffer buffer = imported(SMALL);
	unsigned long before;
	mapping_t mapping;
	void *local;

	(void)state;
	need_standin();
	before = cu.standin_cuda_calls();
	assert_int_equal(regcache_cuda_ipc_map(ipc, &buffer.desc, &local, NULL, &mapping), 0);
	regcache_cuda_ipc_unmap(ipc, mapping);
	assert_int_equal(cu.standin_cuda_calls(), before);
}

static void replace_by_each_size(void)
{
	static const size_t sizes[] = {
		SMALL, SMALL, 2 * SMALL, SMALL / 2, BLOCK, 2 * BLOCK, SMALL
	};
	struct buffer old = imported(SMALL);

	for (size_t i = 0; i < COUNT(sizes); i++) {
		struct buffer fresh;

		owner_free(&owner, &old);
		fresh = imported(sizes[i]);
		need_overlap(&old, &fresh);
		assert_int_equal(use(&old), -ESTALE);
		assert_int_equal(use(&fresh), 0);
		assert_imports(1);
		old = fresh;
	}
	assert_int_equal(stats().hits, COUNT(sizes));
	/* The old import goes first, so the driver refuses nothing. */
	if (on_standin())
		assert_int_equal(cu.ipc_get(STANDIN_IPC_OPENS), COUNT(sizes) + 1);
}

static void a_reused_address_gives_the_new_memory(void **state)
{
	(void)state;
	replace_by_each_size();
}

static void old_imports_go_even_if_the_driver_would_allow_them(void **state)
{
	(void)state;
	need_standin();
	cu.ipc_set(STANDIN_IPC_ALLOW_OVERLAP, 1);
	replace_by_each_size();
}

/* The first allocation keeps the block alive, so the driver would open the old handles. */
static void a_new_allocation_ends_only_those_that_it_overlaps(void **state)
{
	struct buffer first = imported(SMALL), left = imported(SMALL), right = imported(2 * SMALL);
	struct buffer last = imported(SMALL), pad, middle;

	(void)state;
	owner_free(&owner, &left);
	owner_free(&owner, &right);
	pad = owner_alloc(&owner, SMALL / 2);
	middle = imported(SMALL);
	need_overlap(&middle, &left);
	need_overlap(&middle, &right);
	assert_imports(3);
	assert_int_equal(use(&left), -ESTALE);
	assert_int_equal(use(&right), -ESTALE);
	assert_int_equal(use(&first) | use(&middle) | use(&last), 0);
	assert_int_equal(stats().hits, 3);
	assert_int_equal(use(&pad), 0);
}

static void an_old_descriptor_that_comes_late_is_refused(void **state)
{
	struct buffer keeps_block = owner_alloc(&owner, SMALL), old = owner_alloc(&owner, SMALL);
	struct buffer fresh;

	(void)state;
	owner_free(&owner, &old);
	fresh = imported(SMALL);
	need_overlap(&old, &fresh);
	assert_int_equal(use(&old), -ESTALE);
	assert_int_equal(use(&fresh), 0);
	assert_int_equal(stats().hits, 1);

	/* With nothing to compare it with, it is for the driver to refuse. */
	need_standin();
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &fresh.desc, 0), 0);
	owner_free(&owner, &fresh);
	owner_free(&owner, &keeps_block);
	assert_int_equal(use(&old), -ESTALE);
	assert_imports(0);
}

static void replace_while_mapped(int expected)
{
	struct buffer other = imported(BLOCK), old = owner_alloc(&owner, SMALL), fresh;
	rgc_cu_ptr addr;
	mapping_t mapping = hold(&old, &addr);

	owner_free(&owner, &old);
	fresh = owner_alloc(&owner, SMALL);
	need_overlap(&old, &fresh);
	assert_int_equal(use(&fresh), expected);
	assert_int_equal(use(&old), -ESTALE);
	assert_true(holds(addr, old.size, old.seed, 0));
	regcache_cuda_ipc_unmap(ipc, mapping);
	assert_int_equal(use(&fresh), 0);
	assert_imports(2);
	assert_int_equal(use(&other), 0);
}

static void a_mapped_old_import_blocks_the_new_until_its_unmap(void **state)
{
	(void)state;
	need_standin();
	replace_while_mapped(-EBUSY);
}

static void a_mapped_old_import_is_not_given_for_the_new(void **state)
{
	(void)state;
	need_standin();
	cu.ipc_set(STANDIN_IPC_ALLOW_OVERLAP, 1);
	replace_while_mapped(0);
}

/* The new allocation is beside the old one, but in a new block at the old block's address. */
static void already_mapped_closes_all_idle_imports_if_it_must(void **state)
{
	struct buffer held = owner_alloc(&owner, BLOCK), pad = owner_alloc(&owner, SMALL);
	struct buffer old = imported(SMALL), fresh;
	mapping_t mapping;

	(void)state;
	need_standin();
	mapping = hold(&held, NULL);
	owner_free(&owner, &pad);
	owner_free(&owner, &old);
	fresh = imported(SMALL);
	assert_int_equal(fresh.addr, pad.addr);
	assert_int_equal(cu.ipc_get(STANDIN_IPC_OPENS), 4);
	assert_imports(2);
	regcache_cuda_ipc_unmap(ipc, mapping);
}

static void *flush(void *arg)
{
	regcache_flush(regcache_cuda_ipc_cache(ipc), REGCACHE_FLUSH_IDLE);
	return arg;
}

static void a_close_on_another_thread_is_waited_for(void **state)
{
	struct buffer buffer = imported(SMALL);

	(void)state;
	need_standin();
	cu.ipc_set(STANDIN_IPC_CLOSE_US, 20000);
	for (int forgets = 0; forgets <= 1; forgets++) {
		pthread_t thread;

		if (!forgets) {
			owner_free(&owner, &buffer);
			buffer = owner_alloc(&owner, SMALL);
		}
		cu.ipc_set(STANDIN_IPC_CLOSES, 0);
		assert_int_equal(pthread_create(&thread, NULL, flush, NULL), 0);
		while (!cu.ipc_get(STANDIN_IPC_CLOSES))
			usleep(100);
		assert_int_equal(
			forgets ? regcache_cuda_ipc_forget(ipc, &buffer.desc, 0) : use(&buffer), 0);
		assert_imports(!forgets);
		assert_int_equal(pthread_join(thread, NULL), 0);
	}
}

static void out_of_memory_evicts_and_gives_up_when_all_is_mapped(void **state)
{
	struct buffer buffers[8];
	mapping_t mappings[2];

	(void)state;
	need_standin();
	cu.ipc_set(STANDIN_IPC_ROOM, COUNT(mappings));
	for (size_t i = 0; i < COUNT(buffers); i++)
		buffers[i] = imported(SMALL);
	for (size_t i = 0; i < COUNT(mappings); i++)
		mappings[i] = hold(&buffers[i], NULL);
	cu.ipc_set(STANDIN_IPC_OPENS, 0);
	assert_int_equal(use(&buffers[2]), -ENOMEM);
	assert_in_range(cu.ipc_get(STANDIN_IPC_OPENS), 1, 4);
	regcache_cuda_ipc_unmap(ipc, mappings[0]);
	assert_int_equal(use(&buffers[2]), 0);
	regcache_cuda_ipc_unmap(ipc, mappings[1]);
}

static void the_drivers_errors_cost_only_what_could_cure_them(void **state)
{
	static const struct {
		int result, err;
		uint64_t imports_left;
	} cases[] = {
		{ RGC_CU_INVALID_HANDLE, -ESTALE, 1 },
		{ RGC_CU_MAP_FAILED, -EIO, 1 },
		{ RGC_CU_INVALID_CONTEXT, -ENXIO, 1 },
		{ RGC_CU_PEER_ACCESS_UNSUPPORTED, -ENOTSUP, 1 },
		{ RGC_CU_ALREADY_MAPPED, -EBUSY, 0 },
		{ RGC_CU_TOO_MANY_PEERS, -ENOSPC, 0 },
	};
	struct buffer kept = owner_alloc(&owner, SMALL), refused = owner_alloc(&owner, SMALL);

	(void)state;
	need_standin();
	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(use(&kept), 0);
		cu.ipc_set(STANDIN_IPC_FAIL_OPENS, cases[i].result);
		assert_int_equal(use(&refused), cases[i].err);
		cu.ipc_set(STANDIN_IPC_FAIL_OPENS, 0);
		assert_imports(cases[i].imports_left);
	}
	assert_int_equal(use(&refused), 0);
}

static void limits_bound_the_imports(void **state)
{
	struct regcache_limits limits = { .size = sizeof(limits) };
	size_t unused, total;

	(void)state;
	assert_int_equal(cu.cuMemGetInfo_v2(&unused, &total), 0);
	assert_int_equal(regcache_read_limits(regcache_cuda_ipc_cache(ipc), &limits), 0);
	assert_int_equal(limits.max_bytes, total / 4);
	assert_int_equal(limits.max_regions, 1024);
	assert_int_equal(limits.max_idle_ms, 10000);

	reopen((struct regcache_cuda_ipc_config){ .max_regions = 3 });
	for (int i = 0; i < 10; i++)
		imported(SMALL);
	assert_imports(3);
	reopen((struct regcache_cuda_ipc_config){ .max_bytes = 16 * SMALL });
	for (int i = 0; i < 20; i++)
		imported(SMALL);
	assert_imports(16);
	imported(17 * SMALL);
	assert_int_equal(stats().over_limit, 1);
	assert_imports(16);
}

static void idle_imports_go_by_age_with_no_call_and_spare_a_graph_capture(void **state)
{
	struct buffer held = owner_alloc(&owner, SMALL);
	mapping_t mapping;
	rgc_cu_ptr addr;

	(void)state;
	reopen((struct regcache_cuda_ipc_config){ .max_idle_ms = 10 });
	if (on_standin())
		cu.ipc_set(STANDIN_IPC_CAPTURING, 1);
	mapping = hold(&held, &addr);
	imported(SMALL);
	for (int ms = 0; ms < 60000; ms++) {
		if (on_standin() ? cu.ipc_get(STANDIN_IPC_IMPORTS) == 1 : stats().expired == 1)
			break;
		usleep(1000);
	}
	assert_imports(1);
	assert_true(holds(addr, held.size, held.seed, 0));
	regcache_cuda_ipc_unmap(ipc, mapping);
	if (on_standin())
		assert_true(cu.ipc_get(STANDIN_IPC_CAPTURING));
}

static void owners_with_the_same_addresses_stay_apart(void **state)
{
	struct buffer ours = imported(SMALL), theirs;
	struct owner second;

	(void)state;
	owner_start(&second);
	theirs = owner_alloc(&second, SMALL);
	if (on_standin())
		assert_int_equal(theirs.addr, ours.addr);
	assert_int_equal(use(&theirs), 0);
	owner_free(&second, &theirs);
	theirs = owner_alloc(&second, SMALL);
	assert_int_equal(use(&theirs), 0);
	assert_int_equal(use(&ours), 0);
	assert_int_equal(stats().hits, 1);

	imported(SMALL);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &theirs.desc, REGCACHE_CUDA_IPC_WHOLE_OWNER),
			 0);
	assert_imports(2);
	owner_stop(&second);
	assert_true(use(&theirs) < 0);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &ours.desc, REGCACHE_CUDA_IPC_WHOLE_OWNER),
			 0);
	assert_imports(0);
}

static void forget_closes_one_allocation_or_says_that_it_is_mapped(void **state)
{
	struct buffer other = imported(SMALL), buffer = imported(SMALL);
	struct regcache_cuda_ipc_desc slice = owner_describe(&owner, &buffer, 8, 8);
	mapping_t mapping;
	rgc_cu_ptr addr;

	(void)state;
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &slice, 0), 0);
	assert_imports(1);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &slice, 0), 0);

	mapping = hold(&buffer, &addr);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &slice, 0), -EBUSY);
	assert_int_equal(regcache_cuda_ipc_close(ipc), -EBUSY);
	/* It has not been freed, so it can be mapped again. */
	assert_int_equal(use(&buffer), 0);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &slice, 0), -EBUSY);
	assert_true(holds(addr, buffer.size, buffer.seed, 0));
	regcache_cuda_ipc_unmap(ipc, mapping);
	assert_imports(1);
	assert_int_equal(use(&other), 0);
}

static void *import_with_no_context(void *arg)
{
	const struct buffer *buffer = arg;
	struct regcache_cuda_ipc *other;
	void *local, *context = arg;
	mapping_t mapping;

	if (regcache_cuda_ipc_open(NULL, &other) != -ENXIO ||
	    regcache_cuda_ipc_map(ipc, &buffer->desc, &local, NULL, &mapping))
		return NULL;
	regcache_cuda_ipc_unmap(ipc, mapping);
	if (regcache_cuda_ipc_forget(ipc, &buffer->desc, 0) || cu.cuCtxGetCurrent(&context))
		return NULL;
	return context ? NULL : arg;
}

static void any_thread_imports_into_the_caches_context_and_keeps_its_own(void **state)
{
	struct buffer buffer = owner_alloc(&owner, SMALL);
	pthread_t thread;
	void *result;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, import_with_no_context, &buffer), 0);
	assert_int_equal(pthread_join(thread, &result), 0);
	assert_ptr_equal(result, &buffer);
	assert_int_equal(stats().misses, 1);
	assert_imports(0);
}

static void each_device_may_import_in_one_context(void **state)
{
	struct buffer buffer = imported(SMALL);

	(void)state;
	need_standin();
	for (int device = 0; device < STANDIN_CUDA_DEVICES; device++) {
		struct regcache_cuda_ipc *other;
		void *context, *current;

		assert_int_equal(cu.cuCtxCreate_v2(&context, 0, device), 0);
		assert_int_equal(regcache_cuda_ipc_open(NULL, &other), 0);
		assert_int_equal(use_in(other, &buffer), device ? 0 : -ENXIO);
		assert_int_equal(cu.cuCtxPopCurrent_v2(&current), 0);
		assert_ptr_equal(current, context);
		assert_int_equal(regcache_cuda_ipc_close(other), 0);
		assert_imports(1);
		assert_int_equal(cu.cuCtxDestroy_v2(context), 0);
	}
}

static void a_destroyed_context_is_no_error(void **state)
{
	struct buffer buffer = owner_alloc(&owner, SMALL);
	void *context;

	(void)state;
	need_standin();
	assert_int_equal(cu.cuCtxCreate_v2(&context, 0, 0), 0);
	reopen((struct regcache_cuda_ipc_config){ 0 });
	assert_int_equal(use(&buffer), 0);
	assert_int_equal(cu.cuCtxDestroy_v2(context), 0);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &buffer.desc, 0), 0);
	assert_int_equal(use(&buffer), -ENXIO);
}

static void a_driver_that_has_shut_down_is_no_error(void **state)
{
	struct buffer buffer = imported(SMALL);
	struct regcache_cuda_ipc_desc desc;
	rgc_cu_ptr left_open;
	void *context;

	(void)state;
	need_standin();
	assert_int_equal(cu.cuCtxCreate_v2(&context, 0, 1), 0);
	reopen((struct regcache_cuda_ipc_config){ 0 });
	regcache_cuda_ipc_unmap(ipc, hold(&buffer, &left_open));
	cu.standin_cuda_set(STANDIN_CUDA_SHUT_DOWN, 1);
	assert_int_equal(regcache_flush(regcache_cuda_ipc_cache(ipc), REGCACHE_FLUSH_IDLE), 1);
	assert_int_equal(use(&buffer), -ENXIO);
	assert_int_equal(regcache_cuda_ipc_describe((void *)(uintptr_t)left_open, 1, 0, &desc),
			 -ENXIO);
	cu.standin_cuda_set(STANDIN_CUDA_SHUT_DOWN, 0);
	assert_int_equal(cu.cuCtxDestroy_v2(context), 0);
}

static int describe(rgc_cu_ptr addr, size_t len, uint32_t flags,
		    struct regcache_cuda_ipc_desc *desc)
{
	return regcache_cuda_ipc_describe((void *)(uintptr_t)addr, len, flags, desc);
}

static void the_owner_itself_gets_its_own_address(void **state)
{
	struct buffer own = { .size = SMALL, .seed = 7 };
	rgc_cu_ptr addr, again;

	(void)state;
	assert_int_equal(cu.cuMemAlloc_v2(&own.addr, own.size), 0);
	assert_true(fill(own.addr, own.size, own.seed, 0));
	assert_int_equal(describe(own.addr, own.size, 0, &own.desc), 0);
	regcache_cuda_ipc_unmap(ipc, hold(&own, &addr));
	assert_int_equal(addr, own.addr);
	assert_imports(0);

	assert_int_equal(cu.cuMemFree_v2(own.addr), 0);
	assert_int_equal(use(&own), -ESTALE);
	assert_int_equal(cu.cuMemAlloc_v2(&again, own.size), 0);
	assert_int_equal(use(&own), -ESTALE);
	assert_int_equal(cu.cuMemFree_v2(again), 0);
}

static void describing_needs_no_context_and_makes_copies_synchronous(void **state)
{
	struct regcache_cuda_ipc_desc desc;
	void *context;
	rgc_cu_ptr addr;

	(void)state;
	assert_int_equal(cu.cuMemAlloc_v2(&addr, SMALL), 0);
	for (unsigned wanted = 0; wanted <= 1; wanted++) {
		unsigned sync = 0;

		assert_int_equal(cu.cuCtxPopCurrent_v2(&context), 0);
		assert_int_equal(
			describe(addr + 8, 8, wanted ? 0 : REGCACHE_CUDA_NO_SYNC_MEMOPS, &desc), 0);
		assert_int_equal(cu.cuCtxGetCurrent(&context), 0);
		assert_null(context);
		assert_int_equal(cu.cuCtxPushCurrent_v2(cu.context), 0);
		assert_int_equal(cu.cuPointerGetAttribute(&sync, RGC_CU_SYNC_MEMOPS, addr), 0);
		assert_int_equal(sync, wanted);
	}
	assert_int_equal(cu.cuMemFree_v2(addr), 0);
}

static void other_kinds_of_memory_are_refused(void **state)
{
	const struct rgc_cu_allocation_properties properties = { .type = TEST_CU_PINNED,
								 .location_type =
									 RGC_CU_LOCATION_DEVICE };
	struct regcache_cuda_ipc_desc desc = { 0 }, untouched = { 0 };
	unsigned long long handle = 0;
	rgc_cu_ptr addr;
	void *pinned;

	(void)state;
	assert_int_equal(describe((uintptr_t)&handle, 8, 0, &desc), -EFAULT);
	assert_int_equal(describe(0, 8, 0, &desc), -EFAULT);

	assert_int_equal(cu.cuMemAllocHost_v2(&pinned, SMALL), 0);
	assert_int_equal(describe((uintptr_t)pinned, 8, 0, &desc), -EFAULT);
	assert_int_equal(cu.cuMemFreeHost(pinned), 0);

	assert_int_equal(cu.cuMemAllocManaged(&addr, SMALL, TEST_CU_ATTACH_GLOBAL), 0);
	assert_int_equal(describe(addr, 8, 0, &desc), -ENOTSUP);
	assert_int_equal(cu.cuMemFree_v2(addr), 0);

	assert_int_equal(cu.cuMemAllocAsync(&addr, SMALL, NULL), 0);
	assert_int_equal(describe(addr, 8, 0, &desc), -ENOTSUP);
	assert_int_equal(cu.cuMemFree_v2(addr), 0);

	assert_int_equal(cu.cuMemAddressReserve(&addr, BLOCK, 0, 0, 0), 0);
	assert_int_equal(cu.cuMemCreate(&handle, BLOCK, &properties, 0), 0);
	assert_int_equal(cu.cuMemMap(addr, BLOCK, 0, handle, 0), 0);
	assert_int_equal(describe(addr, 8, 0, &desc), -ENOTSUP);
	assert_int_equal(cu.cuMemUnmap(addr, BLOCK), 0);
	assert_int_equal(cu.cuMemRelease(handle), 0);
	assert_int_equal(cu.cuMemAddressFree(addr, BLOCK), 0);

	assert_int_equal(cu.cuMemAlloc_v2(&addr, SMALL), 0);
	assert_int_equal(describe(addr + 1, SMALL, 0, &desc), -EFAULT);
	assert_int_equal(describe(addr + 1, SIZE_MAX, 0, &desc), -EFAULT);
	assert_int_equal(describe(addr, 0, 0, &desc), -EINVAL);
	assert_int_equal(describe(addr, 8, 1u << 31, &desc), -EINVAL);
	assert_int_equal(describe(addr, 8, 0, NULL), -EINVAL);
	assert_int_equal(cu.cuMemFree_v2(addr), 0);
	assert_memory_equal(&desc, &untouched, sizeof(desc));
}

/* As a faulty sender or a later release would make it. */
static int use_resealed(struct buffer buffer, const struct rgc_ipc_desc *changed)
{
	memcpy(&buffer.desc, changed, sizeof(buffer.desc));
	buffer.desc.words[COUNT(buffer.desc.words) - 1] = rgc_ipc_checksum(&buffer.desc);
	return use(&buffer);
}

static void a_damaged_descriptor_is_refused(void **state)
{
	struct buffer buffer = imported(SMALL), bad = buffer;
	struct rgc_ipc_desc good, changed;

	(void)state;
	for (size_t bit = 0; bit < 8 * sizeof(bad.desc); bit++) {
		bad.desc = buffer.desc;
		bad.desc.words[bit / 64] ^= UINT64_C(1) << bit % 64;
		assert_int_equal(use(&bad), -EBADMSG);
		assert_int_equal(regcache_cuda_ipc_forget(ipc, &bad.desc, 0), -EBADMSG);
	}
	memset(&bad.desc, 0, sizeof(bad.desc));
	assert_int_equal(use(&bad), -EBADMSG);

	memcpy(&good, &buffer.desc, sizeof(good));
	assert_int_equal(use_resealed(buffer, &good), 0);
	changed = good, changed.version++;
	assert_int_equal(use_resealed(buffer, &changed), -EPROTONOSUPPORT);
	changed = good, changed.len++;
	assert_int_equal(use_resealed(buffer, &changed), -EBADMSG);
	changed = good, changed.offset = UINT64_MAX;
	assert_int_equal(use_resealed(buffer, &changed), -EBADMSG);
	changed = good, changed.allocation.size = UINT64_MAX;
	assert_int_equal(use_resealed(buffer, &changed), -EBADMSG);
	assert_int_equal(stats().misses, 1);
	assert_imports(1);
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_cuda_ipc_config unsized = { 0 };
	struct buffer buffer = imported(SMALL);
	const struct regcache_region *region;
	struct regcache_cuda_ipc *other;
	mapping_t mapping;
	void *local;

	(void)state;
	assert_int_equal(regcache_cuda_ipc_open(&unsized, &other), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_open(NULL, NULL), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_close(NULL), -EINVAL);
	assert_null(regcache_cuda_ipc_cache(NULL));
	assert_int_equal(regcache_cuda_ipc_map(NULL, &buffer.desc, &local, NULL, &mapping),
			 -EINVAL);
	assert_int_equal(regcache_cuda_ipc_map(ipc, NULL, &local, NULL, &mapping), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_map(ipc, &buffer.desc, NULL, NULL, &mapping), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_map(ipc, &buffer.desc, &local, NULL, NULL), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, NULL, 0), -EINVAL);
	assert_int_equal(regcache_cuda_ipc_forget(ipc, &buffer.desc, 1u << 31), -EINVAL);
	assert_int_equal(regcache_get(regcache_cuda_ipc_cache(ipc), &local, 1, 0, &region),
			 -EINVAL);
	regcache_cuda_ipc_unmap(ipc, NULL);
	assert_int_equal(use(&buffer), 0);
	assert_imports(1);
}

static void a_forked_child_can_only_let_go(void **state)
{
	struct buffer idle = owner_alloc(&owner, SMALL), held = owner_alloc(&owner, SMALL);
	mapping_t mapping;
	rgc_cu_ptr addr;
	int status;
	pid_t child;

	(void)state;
	reopen((struct regcache_cuda_ipc_config){ .max_idle_ms = NEVER });
	assert_int_equal(use(&idle), 0);
	mapping = hold(&held, &addr);
	child = fork();
	if (!child) {
		const unsigned long calls = on_standin() ? cu.standin_cuda_calls() : 0;

		regcache_cuda_ipc_unmap(ipc, mapping);
		_exit(use(&idle) != -ENXIO || regcache_cuda_ipc_forget(ipc, &idle.desc, 0) ||
		      regcache_cuda_ipc_close(ipc) ||
		      (on_standin() && cu.standin_cuda_calls() != calls));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_true(holds(addr, held.size, held.seed, 0));
	regcache_cuda_ipc_unmap(ipc, mapping);
	assert_int_equal(use(&idle), 0);
	assert_int_equal(stats().misses, 2);
}

struct racer {
	pthread_t thread;
	const struct buffer *shared;
	int err;
};

/* Each frees only what it alone uses, but its addresses pass to the others. */
static void *race(void *arg)
{
	struct racer *racer = arg;
	uint64_t random = (uintptr_t)arg;

	racer->err = cu.cuCtxSetCurrent(cu.context);
	for (int round = 0; round < 300 && !racer->err; round++) {
		struct buffer own = owner_alloc(&owner, SMALL << next_random(&random) % 3);

		for (int i = 0; i < 2 && !racer->err; i++)
			racer->err = use(i ? racer->shared : &own);
		if (!racer->err && next_random(&random) % 4 == 0)
			racer->err = regcache_cuda_ipc_forget(ipc, &own.desc, 0);
		else if (!racer->err)
			racer->err = use(&own);
		if (next_random(&random) % 16 == 0)
			flush(NULL);
		owner_free(&owner, &own);
	}
	return NULL;
}

static void threads_get_right_data_and_no_refusal(void **state)
{
	struct buffer shared = owner_alloc(&owner, SMALL);
	struct racer racers[4];

	(void)state;
	reopen((struct regcache_cuda_ipc_config){ .max_regions = 4, .max_idle_ms = 10 });
	if (on_standin())
		cu.ipc_set(STANDIN_IPC_CLOSE_US, 20);
	for (size_t i = 0; i < COUNT(racers); i++) {
		racers[i].shared = &shared;
		assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
	}
	for (size_t i = 0; i < COUNT(racers); i++)
		assert_int_equal(pthread_join(racers[i].thread, NULL), 0);
	for (size_t i = 0; i < COUNT(racers); i++)
		assert_int_equal(racers[i].err, 0);
	assert_true(stats().hits > 0);
	assert_in_range(stats().regions, 0, 4);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(a_thousand_slices_are_one_import),
		TEST(a_hit_makes_no_driver_call),
		TEST(a_reused_address_gives_the_new_memory),
		TEST(old_imports_go_even_if_the_driver_would_allow_them),
		TEST(a_new_allocation_ends_only_those_that_it_overlaps),
		TEST(an_old_descriptor_that_comes_late_is_refused),
		TEST(a_mapped_old_import_blocks_the_new_until_its_unmap),
		TEST(a_mapped_old_import_is_not_given_for_the_new),
		TEST(already_mapped_closes_all_idle_imports_if_it_must),
		TEST(a_close_on_another_thread_is_waited_for),
		TEST(out_of_memory_evicts_and_gives_up_when_all_is_mapped),
		TEST(the_drivers_errors_cost_only_what_could_cure_them),
		TEST(limits_bound_the_imports),
		TEST(idle_imports_go_by_age_with_no_call_and_spare_a_graph_capture),
		TEST(owners_with_the_same_addresses_stay_apart),
		TEST(forget_closes_one_allocation_or_says_that_it_is_mapped),
		TEST(any_thread_imports_into_the_caches_context_and_keeps_its_own),
		TEST(each_device_may_import_in_one_context),
		TEST(a_destroyed_context_is_no_error),
		TEST(a_driver_that_has_shut_down_is_no_error),
		TEST(the_owner_itself_gets_its_own_address),
		TEST(describing_needs_no_context_and_makes_copies_synchronous),
		TEST(other_kinds_of_memory_are_refused),
		TEST(a_damaged_descriptor_is_refused),
		TEST(bad_arguments_are_refused),
		TEST(a_forked_child_can_only_let_go),
		TEST(threads_get_right_data_and_no_refusal),
	};
	const bool may_skip = argc > 1 && !strcmp(argv[1], "--may-skip");
	const char *lack;

	if (argc > 1 && !strcmp(argv[1], OWNER_ARGUMENT))
		return serve_as_owner();
	lack = start_driver();
	if (lack) {
		printf("%s: %s\n", may_skip ? "skipped" : "failed", lack);
		return may_skip ? EXIT_SKIPPED : 1;
	}
	if (argc > 1 && !may_skip)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
