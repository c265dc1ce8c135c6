/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls for any vendor, in a process that starts with no runtime and cannot find one. It then
 * loads the stand-ins that its arguments name: CUDA's, ROCm's and Level Zero's.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "hsa_api.h"
#include "monitor/cuda/driver.h"
#include "rig.h"
#include "ze_calls.h"

#define LARGE (4 * MIB)
#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(rgc_cu_ptr *ptr, size_t size);

static void *allocate_cuda(void *library)
{
	rgc_cu_ptr ptr = 0;
	void *context;

	assert_int_equal(CALL(library, cuInit)(0), 0);
	assert_int_equal(CALL(library, cuDevicePrimaryCtxRetain)(&context, 1), 0);
	assert_int_equal(CALL(library, cuCtxSetCurrent)(context), 0);
	assert_int_equal(CALL(library, cuMemAlloc_v2)(&ptr, LARGE), 0);
	return (void *)(uintptr_t)ptr;
}

static void *allocate_rocm(void *library)
{
	void *ptr = NULL;

	assert_int_equal(CALL(library, hsa_init)(), 0);
	assert_int_equal(CALL(library, hsa_amd_memory_pool_allocate)(STANDIN_HSA_GPU_POOL(1), LARGE,
								     0, &ptr),
			 0);
	return ptr;
}

static void *allocate_ze(void *library)
{
	const struct rgc_ze_context_desc desc = { .stype = RGC_ZE_CONTEXT_DESC };
	void *driver, *gpus[2], *context, *ptr = NULL;
	uint32_t one = 1, two = 2;

	assert_int_equal(CALL(library, zeInit)(0), 0);
	assert_int_equal(CALL(library, zeDriverGet)(&one, &driver), 0);
	assert_int_equal(CALL(library, zeDeviceGet)(driver, &two, gpus), 0);
	assert_int_equal(CALL(library, zeContextCreate)(driver, &desc, &context), 0);
	assert_int_equal(CALL(library, zeMemAllocDevice)(context, NULL, LARGE, 0, gpus[1], &ptr),
			 0);
	return ptr;
}

static struct {
	uint32_t kind;
	const char *name;
	void *(*allocate)(void *library);
	const char *path;
	void *_Atomic ptr;
} vendors[] = {
	{ .kind = REGCACHE_MEMORY_CUDA, .name = "cuda", .allocate = allocate_cuda },
	{ .kind = REGCACHE_MEMORY_ROCM, .name = "rocm", .allocate = allocate_rocm },
	{ .kind = REGCACHE_MEMORY_ZE, .name = "ze", .allocate = allocate_ze },
};

static void without_runtimes_all_memory_is_the_hosts(void **state)
{
	struct regcache_monitor *monitor = NULL;

	(void)state;
	assert_int_equal(memory_of(&monitor), REGCACHE_MEMORY_HOST);
	for (uint32_t kind = 0; kind <= REGCACHE_MEMORY_NEURON; kind++) {
		assert_int_equal(regcache_device_monitor_open(kind, &monitor), -ENOTSUP);
		assert_int_equal(refused_export(kind, &monitor, 8), -ENOTSUP);
	}
	assert_null(monitor);
	assert_null(dlerror());
}

/* Asks all the while, and fails if a runtime that has an allocation is overlooked. */
static void *keep_asking(void *faults)
{
	for (bool all = false; !all;) {
		all = true;
		for (size_t i = 0; i < COUNT(vendors); i++) {
			void *ptr = vendors[i].ptr;
			uint32_t memory = 1;

			all &= ptr != NULL;
			*(int *)faults += regcache_memory_of(ptr ? ptr : faults, &memory) != 0;
			*(int *)faults += memory != (ptr ? REGCACHE_MEMORY(vendors[i].kind, 1) : 0);
		}
	}
	return NULL;
}

static void runtimes_that_are_loaded_later_are_noticed(void **state)
{
	static int faults;
	pthread_t thread;

	(void)state;
	assert_int_equal(pthread_create(&thread, NULL, keep_asking, &faults), 0);
	for (size_t i = 0; i < COUNT(vendors); i++) {
		void *library = dlopen(vendors[i].path, RTLD_NOW | RTLD_LOCAL);

		assert_non_null(library);
		assert_int_equal(memory_of(&library), REGCACHE_MEMORY_HOST);
		vendors[i].ptr = vendors[i].allocate(library);
		assert_int_equal(memory_of(vendors[i].ptr), REGCACHE_MEMORY(vendors[i].kind, 1));
		assert_int_equal(dlclose(library), 0);
	}
	pthread_join(thread, NULL);
	assert_int_equal(faults, 0);
}

static void each_kind_has_a_monitor_and_exports(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT(vendors); i++) {
		struct regcache_monitor_info info = { .size = sizeof(info) };
		struct rig rig = { .memory = memory_of(vendors[i].ptr) };
		size_t before;

		assert_int_equal(regcache_device_monitor_open(vendors[i].kind, &rig.monitor), 0);
		assert_int_equal(regcache_monitor_query(rig.monitor, &info), 0);
		assert_string_equal(info.name, vendors[i].name);
		rig_open(&rig, 0);
		before = count_descriptors();
		kept_key_of(&rig, vendors[i].ptr, LARGE);
		assert_true(count_descriptors() > before);
		assert_unkept(&rig, vendors[(i + 1) % COUNT(vendors)].ptr, LARGE);
		rig_close(&rig);
		assert_int_equal(regcache_monitor_close(rig.monitor), 0);
	}
}

static void bad_arguments_are_refused(void **state)
{
	const uint32_t gpu = REGCACHE_MEMORY(REGCACHE_MEMORY_ROCM, 1);
	struct regcache_monitor *monitor = NULL;
	uint64_t offset;
	int fd = -1;

	(void)state;
	assert_int_equal(regcache_memory_of(&fd, NULL), -EINVAL);
	assert_int_equal(regcache_device_monitor_open(REGCACHE_MEMORY_ZE, NULL), -EINVAL);
	assert_int_equal(regcache_device_monitor_open(gpu, &monitor), -EINVAL);
	assert_int_equal(regcache_export_dmabuf(gpu, 4096, 1, NULL, &offset), -EINVAL);
	assert_int_equal(regcache_export_dmabuf(gpu, 4096, 1, &fd, NULL), -EINVAL);
	assert_int_equal(refused_export(gpu, vendors[1].ptr, 0), -EINVAL);
	assert_int_equal(refused_export(gpu, vendors[1].ptr, SIZE_MAX), -EINVAL);
}

int main(int argc, char **argv)
{
	/* Each needs those before it. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_runtimes_all_memory_is_the_hosts),
		cmocka_unit_test(runtimes_that_are_loaded_later_are_noticed),
		cmocka_unit_test(each_kind_has_a_monitor_and_exports),
		cmocka_unit_test(bad_arguments_are_refused),
	};

	if (argc != 1 + COUNT(vendors))
		return 2;
	for (size_t i = 0; i < COUNT(vendors); i++)
		vendors[i].path = argv[1 + i];
	return cmocka_run_group_tests(tests, NULL, NULL);
}
