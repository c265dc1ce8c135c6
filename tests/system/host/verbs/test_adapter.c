// SPDX-License-Identifier: BSD-2-Clause
/* The verbs adapter on real verbs. This is a plain verbs program, to be run by regcache-run. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/verbs/real.h"
#include "observe.h"
#include "wire.h"

#define LEN (16 * KIB)
#define LOCAL IBV_ACCESS_LOCAL_WRITE
#define READABLE (LOCAL | IBV_ACCESS_REMOTE_READ)
#define WRITABLE (READABLE | IBV_ACCESS_REMOTE_WRITE)

static struct wire wire;
static char *buf;

static int set_up(void **state)
{
	(void)state;
	wire_connect(&wire);
	buf = map_fenced(LEN);
	return 0;
}

/* This fails if a region is left in the domain. */
static int tear_down(void **state)
{
	(void)state;
	wire_close(&wire);
	unmap_fenced(buf, LEN);
	return 0;
}

/* As NCCL finds them. */
static void *past_the_adapter(const char *name)
{
	void *function = dlvsym(dlopen("libibverbs.so.1", RTLD_NOW), name, "IBVERBS_1.1");

	assert_non_null(function);
	assert_ptr_not_equal(function, dlsym(RTLD_DEFAULT, name));
	return function;
}

static struct ibv_mr *reg(void *addr, size_t len, unsigned access)
{
	struct ibv_mr *mr = ibv_reg_mr(wire.near.pd, addr, len, access);

	assert_non_null(mr);
	assert_ptr_equal(mr->pd, wire.near.pd);
	assert_ptr_equal(mr->context, wire.near.context);
	assert_ptr_equal(mr->addr, addr);
	assert_int_equal(mr->length, len);
	return mr;
}

/* Deregisters it, and returns its key. */
static uint32_t done_with(struct ibv_mr *mr)
{
	uint32_t key;

	assert_non_null(mr);
	key = mr->lkey;
	assert_int_equal(ibv_dereg_mr(mr), 0);
	return key;
}

/* Whether the peer may read there. If so, it must get the bytes that are at `bytes` now. */
static bool reads_at(uint64_t iova, void *bytes, size_t len, uint32_t rkey)
{
	wire_fill(&wire, bytes, len);
	if (wire_far_access(&wire, IBV_WR_RDMA_READ, (void *)iova, len, rkey) != IBV_WC_SUCCESS) {
		wire_reconnect(&wire);
		return false;
	}
	assert_memory_equal(wire.far_bytes, bytes, len);
	return true;
}

static bool reads(void *addr, size_t len, uint32_t rkey)
{
	return reads_at((uintptr_t)addr, addr, len, rkey);
}

static bool writes(void *addr, size_t len, uint32_t rkey)
{
	wire_fill(&wire, wire.far_bytes, len);
	if (wire_far_access(&wire, IBV_WR_RDMA_WRITE, addr, len, rkey) != IBV_WC_SUCCESS) {
		wire_reconnect(&wire);
		return false;
	}
	assert_memory_equal(wire.far_bytes, addr, len);
	return true;
}

static void every_form_shares_one_registration(void **state)
{
	const uint32_t key = done_with(reg(buf, LEN, READABLE));
	const uint64_t iova = (uintptr_t)buf;
	struct ibv_pd *pd = wire.near.pd;

	(void)state;
	assert_int_equal(done_with((ibv_reg_mr)(pd, buf, LEN, READABLE)), key);
	assert_int_equal(done_with((ibv_reg_mr_iova)(pd, buf, LEN, iova, READABLE)), key);
	assert_int_equal(done_with(ibv_reg_mr_iova2(pd, buf, LEN, iova, READABLE)), key);
	assert_true(reads(buf, LEN, key));
}

static void reg_mr_ex_shares_it_too(void **state)
{
	struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *, struct rgc_mr_init_attr *) =
		dlsym(RTLD_DEFAULT, "ibv_reg_mr_ex");
	struct rgc_mr_init_attr attr = {
		.length = LEN, .access = READABLE, .comp_mask = RGC_REG_MR_MASK_ADDR, .addr = buf
	};
	const uint32_t key = done_with(reg(buf, LEN, READABLE));

	(void)state;
	assert_int_equal(done_with(reg_mr_ex(wire.near.pd, &attr)), key);
	attr.comp_mask |= RGC_REG_MR_MASK_IOVA;
	attr.iova = (uintptr_t)buf;
	assert_int_equal(done_with(reg_mr_ex(wire.near.pd, &attr)), key);
	/* An attribute that the adapter does not know is for libibverbs, which has it or not. */
	attr.comp_mask |= UINT64_C(1) << 40;
	assert_null(reg_mr_ex(wire.near.pd, &attr));
}

static void each_caller_has_an_mr_of_its_own(void **state)
{
	struct ibv_mr *whole = reg(buf, LEN, WRITABLE), *part = reg(buf + 100, 5000, WRITABLE);

	(void)state;
	assert_ptr_not_equal(whole, part);
	assert_int_equal(whole->length, LEN);
	assert_int_equal(done_with(whole), part->lkey);
	assert_true(writes(part->addr, part->length, part->rkey));
	done_with(part);
}

static void a_key_has_no_right_that_was_not_asked_for(void **state)
{
	const uint32_t writable = done_with(reg(buf, LEN, WRITABLE));
	const uint32_t readable = done_with(reg(buf, LEN, READABLE));
	const uint32_t local = done_with(reg(buf, LEN, LOCAL));

	(void)state;
	assert_true(reads(buf, LEN, readable));
	assert_false(writes(buf, LEN, readable));
	assert_false(reads(buf, LEN, local));
	assert_int_not_equal(done_with(reg(buf, LEN, IBV_ACCESS_REMOTE_READ)), readable);
	assert_int_not_equal(done_with(reg(buf, LEN, WRITABLE | IBV_ACCESS_RELAXED_ORDERING)),
			     writable);
	assert_int_equal(done_with(reg(buf, LEN, WRITABLE)), writable);
	assert_int_equal(done_with(reg(buf, LEN, READABLE)), readable);
}

static void a_key_reaches_no_byte_that_was_not_registered(void **state)
{
	const uint32_t key = done_with(reg(buf + 64, 64, READABLE));

	(void)state;
	assert_true(reads(buf + 64, 64, key));
	assert_false(reads(buf + 63, 1, key));
	assert_false(reads(buf + 128, 1, key));
}

static void new_pages_get_a_new_key(void **state)
{
	const uint32_t old = done_with(reg(buf, LEN, READABLE));
	uint32_t key;

	(void)state;
	assert_int_equal(madvise(buf, LEN, MADV_DONTNEED), 0);
	key = done_with(reg(buf, LEN, READABLE));
	assert_true(reads(buf, LEN, key));
	assert_false(reads(buf, LEN, old));
	assert_int_equal(done_with(reg(buf, LEN, READABLE)), key);
}

static void domains_share_nothing(void **state)
{
	const uint32_t key = done_with(reg(buf, LEN, READABLE));

	(void)state;
	assert_int_not_equal(done_with(ibv_reg_mr(wire.far.pd, buf, LEN, READABLE)), key);
}

static void what_passes_through_ends_at_its_dereg(void **state)
{
	/* An address that could be registered, but is not the one that is meant. */
	const uint64_t iova = (uintptr_t)wire.far_bytes;
	struct ibv_mr *moved = ibv_reg_mr_iova2(wire.near.pd, buf, LEN, iova, READABLE);

	(void)state;
	assert_non_null(moved);
	assert_true(reads_at(iova, buf, LEN, moved->rkey));
	assert_false(reads_at(iova, buf, LEN, done_with(moved)));
	assert_false(reads(buf, LEN, done_with(reg(buf, LEN, READABLE | IBV_ACCESS_MW_BIND))));
}

static void errors_are_the_devices_own(void **state)
{
	struct ibv_pd *(*alloc_pd)(struct ibv_context *) = past_the_adapter("ibv_alloc_pd");
	struct ibv_pd *plain = alloc_pd(wire.near.context);
	const struct {
		char *addr;
		size_t len;
		unsigned access;
	} bad[] = {
		{ buf, LEN + 1, READABLE },	{ buf, LEN, IBV_ACCESS_REMOTE_WRITE },
		{ buf, SIZE_MAX, LOCAL },	{ NULL, LEN, LOCAL },
		{ buf, LEN, LOCAL | 1u << 19 }, { buf, LEN, LOCAL | IBV_ACCESS_ON_DEMAND },
	};

	(void)state;
	done_with(reg(buf, LEN, WRITABLE));
	for (size_t i = 0; i < COUNT(bad); i++) {
		int theirs;

		assert_null(ibv_reg_mr(plain, bad[i].addr, bad[i].len, bad[i].access));
		theirs = errno;
		errno = 0;
		assert_null(ibv_reg_mr(wire.near.pd, bad[i].addr, bad[i].len, bad[i].access));
		assert_int_equal(errno, theirs);
	}
	/* UCX tells by this error whether the device takes dmabufs. */
	assert_null(ibv_reg_dmabuf_mr(plain, 0, LEN, 0, -1, LOCAL));
	const int theirs = errno;
	assert_null(ibv_reg_dmabuf_mr(wire.near.pd, 0, LEN, 0, -1, LOCAL));
	assert_int_equal(errno, theirs);
	assert_int_equal(ibv_dealloc_pd(plain), 0);
}

static void a_rereg_takes_rights_away_and_spares_other_holders(void **state)
{
	struct ibv_mr *mine = reg(buf, LEN, WRITABLE), *other = reg(buf, LEN, WRITABLE);
	const uint32_t old = mine->rkey;

	(void)state;
	assert_int_equal(ibv_rereg_mr(mine, 0, NULL, NULL, 0, READABLE), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(mine, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buf, 2 * LEN, 0),
			 IBV_REREG_MR_ERR_INPUT);
	assert_true(writes(buf, LEN, mine->rkey));

	assert_int_equal(ibv_rereg_mr(mine, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, READABLE),
			 0);
	assert_false(writes(buf, LEN, mine->rkey));
	assert_true(writes(buf, LEN, other->rkey));
	done_with(other);
	assert_false(reads(buf, LEN, old));

	assert_int_equal(
		ibv_rereg_mr(mine, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buf + KIB, KIB, 0), 0);
	assert_ptr_equal(mine->addr, buf + KIB);
	assert_true(reads(buf + KIB, KIB, mine->rkey));
	assert_false(writes(buf + KIB, KIB, mine->rkey));
	assert_false(reads(buf + KIB, KIB, done_with(mine)));
}

static void a_domain_is_busy_only_while_the_program_has_an_mr(void **state)
{
	struct ibv_pd *pd = ibv_alloc_pd(wire.near.context);
	struct ibv_mr *mr = ibv_reg_mr(pd, buf, LEN, READABLE);
	uint32_t key;

	(void)state;
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	key = done_with(mr);
	assert_int_equal(done_with(ibv_reg_mr(pd, buf, LEN, READABLE)), key);
	assert_int_equal(ibv_dealloc_pd(pd), 0);
}

/* More of them than the adapter has room for at once. */
static void a_closed_device_takes_its_domains_along(void **state)
{
	const long pinned = process_status("VmPin");

	(void)state;
	for (int round = 0; round < 3; round++) {
		struct ibv_context *context = ibv_open_device(wire.near.context->device);
		struct ibv_pd *pd = NULL;
		struct ibv_mr *held;

		for (int i = 0; i < 100; i++)
			pd = ibv_alloc_pd(context);
		held = ibv_reg_mr(pd, buf, LEN, READABLE);
		assert_int_equal(done_with(ibv_reg_mr(pd, buf, LEN, READABLE)), held->lkey);
		assert_int_equal(ibv_close_device(context), 0);
	}
	assert_int_equal(process_status("VmPin"), pinned);
}

static void a_program_that_uses_dlvsym_is_left_alone(void **state)
{
	struct ibv_pd *(*alloc_pd)(struct ibv_context *) = past_the_adapter("ibv_alloc_pd");
	struct ibv_mr *(*reg_mr)(struct ibv_pd *, void *, size_t, int) =
		past_the_adapter("ibv_reg_mr");
	int (*dereg_mr)(struct ibv_mr *) = past_the_adapter("ibv_dereg_mr");
	int (*dealloc_pd)(struct ibv_pd *) = past_the_adapter("ibv_dealloc_pd");
	struct ibv_pd *pd = alloc_pd(wire.near.context);

	(void)state;
	assert_int_equal(dereg_mr(reg_mr(pd, buf, LEN, READABLE)), 0);
	done_with(reg_mr(pd, buf, LEN, READABLE));
	assert_int_equal(dealloc_pd(pd), 0);
}

static void calls_past_the_adapter_do_not_end_or_change_a_cached_key(void **state)
{
	int (*dereg_mr)(struct ibv_mr *) = past_the_adapter("ibv_dereg_mr");
	__typeof__(ibv_rereg_mr) *rereg_mr = past_the_adapter("ibv_rereg_mr");
	struct ibv_mr *mr = reg(buf, LEN, READABLE);
	const uint32_t key = mr->rkey;

	(void)state;
	assert_int_equal(rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, WRITABLE),
			 IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(dereg_mr(mr), 0);
	assert_int_equal(done_with(reg(buf, LEN, READABLE)), key);
	assert_true(reads(buf, LEN, key));
}

static void another_caches_regions_are_not_cached_again(void **state)
{
	const struct regcache_region *region;
	uint32_t key;

	(void)state;
	wire_open_cache(&wire, 0, NULL);
	assert_int_equal(regcache_get(wire.cache, buf, LEN, READ_WRITE, &region), 0);
	key = (uint32_t)region->rkey;
	assert_true(reads(buf, LEN, key));
	assert_int_equal(regcache_retire(wire.cache, region), 0);
	assert_false(reads(buf, LEN, key));
}

static void lock_at_most(rlim_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct rlimit limit;

	assert_int_equal(syscall(SYS_capget, &header, sets), 0);
	sets[0].effective = sets[0].permitted & ~(bytes == RLIM_INFINITY ? 0 : 1u << CAP_IPC_LOCK);
	assert_int_equal(syscall(SYS_capset, &header, sets), 0);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
}

static void idle_regions_leave_room_under_the_memlock_limit(void **state)
{
	const size_t limit = 2 * MIB, each = 128 * KIB;
	const long pinned = process_status("VmPin");
	char *area = map_fenced(2 * limit);
	struct ibv_pd *second;

	(void)state;
	lock_at_most(limit);
	for (char *at = area; at < area + 2 * limit; at += each)
		done_with(reg(at, each, READABLE));
	assert_in_range(process_status("VmPin") - pinned, limit / 8 / KIB, limit / 2 / KIB);
	/* Small regions take a page each, and a second domain halves the share. */
	second = ibv_alloc_pd(wire.near.context);
	for (char *at = area; at < area + 2 * limit; at += 4 * KIB)
		done_with(ibv_reg_mr(at < area + limit ? second : wire.near.pd, at, 64, LOCAL));
	for (char *at = area; at < area + limit; at += each / 2)
		done_with(ibv_reg_mr(second, at, each / 2, READABLE));
	for (char *at = area; at < area + limit; at += each / 2)
		done_with(reg(at, each / 2, WRITABLE));
	assert_in_range(process_status("VmPin") - pinned, limit / 8 / KIB, limit / 2 / KIB);
	/* This passes through, in another domain, and fits only once they have gone. */
	done_with(ibv_reg_mr(wire.far.pd, area, limit * 7 / 8, LOCAL | IBV_ACCESS_MW_BIND));
	assert_int_equal(ibv_dealloc_pd(second), 0);
	lock_at_most(RLIM_INFINITY);
	unmap_fenced(area, 2 * limit);
}

/*
 * It must come before any registration, so this runs in a process of its own. Debian's libibverbs
 * then hides registered pages; later ones do that only on an old kernel.
 */
static void after_ibv_fork_init_a_child_has_the_pages_that_were_deregistered(void **state)
{
	struct ibv_mr *slice;
	int status;

	assert_int_equal(ibv_fork_init(), 0);
	set_up(state);
	done_with(reg(buf, LEN, READABLE));
	slice = reg(buf + LEN - KIB, KIB, READABLE);
	buf[0] = 7;
	if (!fork())
		_exit(buf[0]);
	assert_true(wait(&status) > 0 && WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 7);
	assert_true(reads(buf, LEN, done_with(reg(buf, LEN, READABLE))));
	done_with(slice);
	assert_int_equal(done_with(reg(buf, 2 * KIB, READABLE)),
			 done_with(reg(buf, 2 * KIB, READABLE)));
	tear_down(state);
}

#define ON_A_WIRE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest forking[] = {
		cmocka_unit_test(after_ibv_fork_init_a_child_has_the_pages_that_were_deregistered),
	};
	const struct CMUnitTest tests[] = {
		ON_A_WIRE(every_form_shares_one_registration),
		ON_A_WIRE(reg_mr_ex_shares_it_too),
		ON_A_WIRE(each_caller_has_an_mr_of_its_own),
		ON_A_WIRE(a_key_has_no_right_that_was_not_asked_for),
		ON_A_WIRE(a_key_reaches_no_byte_that_was_not_registered),
		ON_A_WIRE(new_pages_get_a_new_key),
		ON_A_WIRE(domains_share_nothing),
		ON_A_WIRE(what_passes_through_ends_at_its_dereg),
		ON_A_WIRE(errors_are_the_devices_own),
		ON_A_WIRE(a_rereg_takes_rights_away_and_spares_other_holders),
		ON_A_WIRE(a_domain_is_busy_only_while_the_program_has_an_mr),
		ON_A_WIRE(a_closed_device_takes_its_domains_along),
		ON_A_WIRE(a_program_that_uses_dlvsym_is_left_alone),
		ON_A_WIRE(calls_past_the_adapter_do_not_end_or_change_a_cached_key),
		ON_A_WIRE(another_caches_regions_are_not_cached_again),
		ON_A_WIRE(idle_regions_leave_room_under_the_memlock_limit),
	};

	if (argc > 1 && strcmp(argv[1], "fork") == 0)
		return cmocka_run_group_tests(forking, NULL, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
