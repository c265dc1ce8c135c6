/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_reg_mr() and ibv_dereg_mr() that hit in the verbs adapter, over a stand-in for libibverbs. */
#include "workload.h"

#if defined(SUBJECT_REGCACHE_H) && defined(VERBS_ADAPTER)

#include <dlfcn.h>

#include "standin.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

static struct standin nic = { .attr = { .max_mr = INT32_MAX, .max_mr_size = SIZE_MAX } };
static __typeof__(ibv_reg_mr_iova2) *reg_mr;
static __typeof__(ibv_dereg_mr) *dereg_mr;
static struct ibv_pd *pd;
static char *area;

static inline void cycle_by_verbs(char *buffer)
{
	struct ibv_mr *mr = reg_mr(pd, buffer, BUFFER, (uintptr_t)buffer, ACCESS);

	if (unlikely(!mr))
		fail("ibv_reg_mr: %s", strerror(errno));
	dereg_mr(mr);
}

/* Loaded here, so that no other workload pays for them. */
static void setup_adapter(void)
{
	void *adapter = dlopen(VERBS_STANDIN, RTLD_NOW) ? dlopen(VERBS_ADAPTER, RTLD_NOW) : NULL;

	if (!adapter)
		skip("%s", dlerror());
	open_subject();
	reg_mr = (__typeof__(reg_mr))dlsym(adapter, "ibv_reg_mr_iova2");
	dereg_mr = (__typeof__(dereg_mr))dlsym(adapter, "ibv_dereg_mr");
	pd = ((__typeof__(ibv_alloc_pd) *)dlsym(adapter, "ibv_alloc_pd"))(&nic.context);
	area = map_area(workload->count * STRIDE);
	for (size_t i = 0; i < workload->count; i++)
		cycle_by_verbs(area + i * STRIDE);
}

static void run_adapter(struct runner *runner, size_t ops)
{
	const uint32_t regs = nic.regs;
	uint64_t random = runner->random;

	while (ops--)
		cycle_by_verbs(area + pick(&random, workload->count) * STRIDE);
	runner->random = random;
	device_calls.regs += nic.regs - regs;
}

const struct workload verbs_workloads[] = {
	{ "verbs-hit-one", "Verbs adapter: one buffer", .count = 1, .companion = { "hit-one", 1 },
	  .setup = setup_adapter, .run = run_adapter },
	{ "verbs-hit-1k", "Verbs adapter: 1k regions", .count = 1000, .companion = { "hit-1k", 1 },
	  .setup = setup_adapter, .run = run_adapter },
	{ 0 },
};

#else

const struct workload verbs_workloads[] = { { 0 } };

#endif
