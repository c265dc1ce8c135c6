/* SPDX-License-Identifier: BSD-2-Clause */
/* EFA's arrangement with libfabric's real shm provider. Only the NIC is a stand-in. */
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <regcache/fabric.h>
#include <regcache/pair.h>

#include "fixture.h"

#define FIRST_SOFTWARE_KEY (UINT64_C(1) << 32)

enum {
	NIC,
	SHM
};

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct counter nic_calls;

static int open_domain(void **state)
{
	struct fi_info *hints = fi_allocinfo();
	int err;

	(void)state;
	hints->caps = FI_RMA;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup("shm");
	err = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	fi_freeinfo(hints);
	return err || fi_fabric(info->fabric_attr, &fabric, NULL) ||
	       fi_domain(fabric, info, &domain, NULL);
}

static int close_domain(void **state)
{
	(void)state;
	fi_freeinfo(info);
	return fi_close(&domain->fid) || fi_close(&fabric->fid);
}

static uint32_t space_1_is_shm_alone(void *arg, uint64_t space, uint32_t memory)
{
	(void)arg;
	(void)memory;
	return space == 1 ? 1 << SHM : 1 << NIC | 1 << SHM;
}

static void open_pair_with(__typeof__(backend.reg) nic_reg)
{
	struct regcache_fabric_config keys = { .size = sizeof(keys),
					       .first_key = FIRST_SOFTWARE_KEY };
	struct regcache_pair_config config = { sizeof(config), REGCACHE_PAIR_SAME_KEY,
					       space_1_is_shm_alone, NULL };
	struct regcache_backend nic = counting_backend(&nic_calls), shm = { .size = sizeof(shm) };
	const struct regcache_backend *members[] = { [NIC] = &nic, [SHM] = &shm };

	nic.reg = nic_reg;
	nic_calls.regs = nic_calls.deregs = 0;
	assert_int_equal(regcache_fabric_backend(domain, info, &keys, &shm), 0);
	assert_int_equal(regcache_pair_backend(members, 2, &config, &backend), 0);
	open_cache();
}

static void open_pair(void)
{
	open_pair_with(counting_backend(&nic_calls).reg);
}

static uint64_t providers_key(const struct regcache_region *region)
{
	return fi_mr_key(regcache_fabric_mr(regcache_pair_member(region, SHM)));
}

CASE(provider_registers_under_the_nics_key_or_else_a_software_key)
{
	struct regcache_request alone = { .size = sizeof(alone),
					  .addr = (uintptr_t)page(0),
					  .len = 1,
					  .access = REGCACHE_REMOTE_READ,
					  .space = 1 };
	const struct regcache_region *region;

	open_pair();
	nic_calls.regs = 41;
	region = get_page(0, REGCACHE_REMOTE_READ);
	assert_int_equal(providers_key(region), 42);
	regcache_put(cache, region);

	assert_int_equal(regcache_get_ex(cache, &alone, &region), 0);
	assert_int_equal(providers_key(region), FIRST_SOFTWARE_KEY);
	assert_int_equal(region->rkey, FIRST_SOFTWARE_KEY);
	regcache_put(cache, region);
	assert_int_equal(nic_calls.regs, 42);
}

CASE(key_that_the_provider_refuses_undoes_the_nics_registration_once)
{
	const struct regcache_region *first;

	open_pair();
	first = get_page(0, REGCACHE_REMOTE_READ);
	nic_calls.regs = 0; /* so it gives that key again */
	assert_int_equal(try_get(page(1), page_size(), REGCACHE_REMOTE_READ), -EAGAIN);
	assert_int_equal(nic_calls.deregs, 1);
	regcache_put(cache, first);
}

static int reg_with_one_key(void *ctx, const struct regcache_request *req,
			    struct regcache_region *region)
{
	nic_calls.regs = 41;
	return counting_backend(ctx).reg(ctx, req, region);
}

CASE(idle_region_gives_way_when_the_nic_uses_its_key_again)
{
	const struct regcache_region *region;

	open_pair_with(reg_with_one_key);
	regcache_put(cache, get_page(0, REGCACHE_REMOTE_READ));
	region = get_page(1, REGCACHE_REMOTE_READ);
	assert_int_equal(providers_key(region), 42);
	assert_int_equal(stats_of(cache).evictions, 1);
	regcache_put(cache, region);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(provider_registers_under_the_nics_key_or_else_a_software_key),
		TEST(key_that_the_provider_refuses_undoes_the_nics_registration_once),
		TEST(idle_region_gives_way_when_the_nic_uses_its_key_again),
	};

	/* libfabric then neither caches nor probes the machine's other devices. */
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
	setenv("FI_PROVIDER", "shm", 1);
	return cmocka_run_group_tests(tests, open_domain, close_domain);
}
