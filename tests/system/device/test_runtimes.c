/* SPDX-License-Identifier: BSD-2-Clause */
/* The vendors' own HSA runtime and Level Zero loader, asked about host memory. No GPU is needed. */
#include <dlfcn.h>
#include <errno.h>

#include "monitor/cuda/driver.h"
#include "monitor/rocm/driver.h"
#include "monitor/ze/loader.h"
#include "rig.h"

static char buffer[100];

static void asking_loads_no_runtime(void **state)
{
	static const char *const names[] = { RGC_CU_LIBRARY, RGC_HSA_LIBRARY, RGC_ZE_LIBRARY };

	(void)state;
	assert_int_equal(memory_of(buffer), REGCACHE_MEMORY_HOST);
	for (uint32_t kind = REGCACHE_MEMORY_CUDA; kind <= REGCACHE_MEMORY_ZE; kind++)
		assert_int_equal(refused_export(kind, buffer, sizeof(buffer)), -ENOTSUP);
	for (size_t i = 0; i < COUNT(names); i++)
		assert_null(dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD));
}

static void *load(const char *name)
{
	void *library = dlopen(name, RTLD_NOW);

	if (!library)
		skip_unless_ci(dlerror());
	return library;
}

static void check_every_call(uint32_t kind)
{
	struct rig rig = { .memory = kind };
	int err = refused_export(kind, buffer, sizeof(buffer));

	assert_true(err == -EFAULT || err == -ENOTSUP);
	assert_int_equal(memory_of(buffer), REGCACHE_MEMORY_HOST);
	assert_int_equal(regcache_device_monitor_open(kind, &rig.monitor), 0);
	rig_open(&rig, REGCACHE_WHOLE_ALLOCATIONS);
	assert_unkept(&rig, buffer, sizeof(buffer));
	rig_close(&rig);
	assert_int_equal(regcache_monitor_close(rig.monitor), 0);
}

static void the_hsa_runtime_answers_before_and_after_its_start(void **state)
{
	void *library = load(RGC_HSA_LIBRARY);
	uint32_t (*init)(void) = dlsym(library, "hsa_init");
	uint32_t (*shut_down)(void) = dlsym(library, "hsa_shut_down");
	bool started;

	(void)state;
	check_every_call(REGCACHE_MEMORY_ROCM);
	assert_int_equal(shut_down(), RGC_HSA_NOT_INITIALIZED);
	started = init() == RGC_HSA_SUCCESS;
	check_every_call(REGCACHE_MEMORY_ROCM);
	if (started)
		assert_int_equal(shut_down(), RGC_HSA_SUCCESS);
	check_every_call(REGCACHE_MEMORY_ROCM);
}

static void the_level_zero_loader_answers_before_and_after_its_start(void **state)
{
	void *library = load(RGC_ZE_LIBRARY);
	uint32_t (*init)(uint32_t flags) = dlsym(library, "zeInit");
	uint32_t (*get_drivers)(uint32_t * count, void **drivers) = dlsym(library, "zeDriverGet");
	uint32_t count = 0;

	(void)state;
	check_every_call(REGCACHE_MEMORY_ZE);
	assert_int_equal(get_drivers(&count, NULL), RGC_ZE_UNINITIALIZED);
	init(0);
	check_every_call(REGCACHE_MEMORY_ZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(asking_loads_no_runtime),
		cmocka_unit_test(the_hsa_runtime_answers_before_and_after_its_start),
		cmocka_unit_test(the_level_zero_loader_answers_before_and_after_its_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
