// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the hook does with modes and attributes that no provider on an ordinary machine has.
 *
 * usage: test_hook_modes HOOK
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake_provider.h"

#define LEN (16 * KIB)
#define API1 FI_VERSION(1, 17)
#define API2 FI_VERSION(2, 0)

static char *buf;
static struct iovec iovs[2];

static union attr2 plain(void)
{
	union attr2 request;

	memset(&request, 0, sizeof(request));
	request.attr.mr_iov = iovs;
	request.attr.iov_count = 1;
	request.attr.access = FI_REMOTE_READ;
	request.attr.requested_key = 42;
	request.attr.context = &fake;
	return request;
}

static struct fid_mr *reg(void *addr, size_t len, uint64_t access)
{
	struct fid_mr *mr = NULL;

	assert_int_equal(fi_mr_reg(&fake.domain, addr, len, access, 0, 0, 0, &mr, NULL), 0);
	return mr;
}

static void release(struct fid_mr *mr)
{
	assert_int_equal(fi_close(&mr->fid), 0);
}

/* The provider sees the very request, the program the very region; then the domain is closed. */
static void assert_passes_through(const union attr2 *request, uint64_t flags, const char *reason)
{
	char expected[64];
	const char *report;
	struct fid_mr *mr;

	assert_int_equal(fi_mr_regattr(&fake.domain, &request->attr, flags, &mr), 0);
	assert_ptr_equal(mr, fake.mr);
	assert_memory_equal(&fake.asked, request, sizeof(*request));
	assert_int_equal(fake.flags, flags);
	release(mr);
	assert_int_equal(fake.live, 0);

	snprintf(expected, sizeof(expected), " passed=1 passed_%s=1\n", reason);
	report = fake_close();
	if (!strstr(report, "regcache: name=rank7/fake/nic_0 pid=") || !strstr(report, expected))
		fail_msg("expected%sin: %s", expected, report);
}

static void unsuitable_domains_pass_through(void **state)
{
	static const struct {
		int mode;
		uint64_t caps;
		const char *reason;
	} cases[] = {
		{ 0, 0, "caller_keys" },
		{ 2 /* FI_MR_SCALABLE */, 0, "caller_keys" },
		{ CACHEABLE & ~FI_MR_PROV_KEY, 0, "caller_keys" },
		{ CACHEABLE & ~FI_MR_VIRT_ADDR, 0, "offsets" },
		{ CACHEABLE | FI_MR_ENDPOINT, 0, "binding" },
		{ CACHEABLE | FI_MR_RMA_EVENT, 0, "binding" },
		{ CACHEABLE, FI_RMA_EVENT, "binding" },
		{ CACHEABLE | FI_MR_RAW, 0, "mr_mode" },
		{ CACHEABLE | FI_MR_MMU_NOTIFY, 0, "mr_mode" },
		{ CACHEABLE | 1 << 20, 0, "mr_mode" },
	};
	const union attr2 request = plain();

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		fake_open(API1, cases[i].mode, cases[i].caps);
		assert_passes_through(&request, 0, cases[i].reason);
	}
	assert_int_equal(fi_domain_bind(fake_open(API1, CACHEABLE, 0), NULL, 1ULL << 59), 0);
	assert_passes_through(&request, 0, "async");
}

#define ASSERT_UNSUITABLE(member, value, flags, reason)                                            \
	do {                                                                                       \
		union attr2 request = plain();                                                     \
                                                                                                   \
		request.member = (value);                                                          \
		fake_open(API2, CACHEABLE, FI_HMEM);                                               \
		assert_passes_through(&request, flags, reason);                                    \
	} while (0)

static void unsuitable_requests_pass_through(void **state)
{
	const struct iovec empty = { buf, 0 };

	(void)state;
	ASSERT_UNSUITABLE(attr.auth_key_size, 8, 0, "auth_key");
	ASSERT_UNSUITABLE(attr.iov_count, 2, 0, "iovs");
	ASSERT_UNSUITABLE(attr.iov_count, 0, 0, "empty");
	ASSERT_UNSUITABLE(attr.mr_iov, &empty, 0, "empty");
	ASSERT_UNSUITABLE(attr.offset, 4096, 0, "offsets");
	ASSERT_UNSUITABLE(attr.iface, FI_HMEM_ZE, 0, "device");
	ASSERT_UNSUITABLE(attr.iface, FI_HMEM_NEURON, 0, "device");
	ASSERT_UNSUITABLE(attr.iface, FI_HMEM_SYNAPSEAI, 0, "device");
	ASSERT_UNSUITABLE(hmem_data, buf, 0, "device");
	ASSERT_UNSUITABLE(attr.offset, 0, FI_RMA_PMEM, "flags");
	ASSERT_UNSUITABLE(attr.offset, 0, FI_HMEM_DEVICE_ONLY, "flags");
	ASSERT_UNSUITABLE(attr.access, 0, 0, "attributes");
	ASSERT_UNSUITABLE(attr.access, FI_SEND | FI_COLLECTIVE, 0, "attributes");
	ASSERT_UNSUITABLE(page_size, 2 * MIB, 0, "attributes");
	ASSERT_UNSUITABLE(sub_mr_cnt, 4, 0, "attributes");
}

/* Before 1.20 the bit is not FI_MR_DMABUF, and mr_iov is what it seems. */
static void dmabuf_flag_means_nothing_to_an_older_program(void **state)
{
	union attr2 request = plain();

	(void)state;
	request.attr.iface = FI_HMEM_CUDA;
	fake_open(API1, CACHEABLE, FI_HMEM);
	assert_passes_through(&request, FI_MR_DMABUF, "flags");
}

static void reg_and_regv_pass_their_arguments_on(void **state)
{
	struct fid_domain *domain = fake_open(API1, 0, 0);
	struct fid_mr *mr;

	(void)state;
	for (size_t count = 1; count <= 2; count++) {
		if (count == 1)
			assert_int_equal(fi_mr_reg(domain, iovs->iov_base, iovs->iov_len, FI_SEND,
						   2, 3, 4, &mr, buf),
					 0);
		else
			assert_int_equal(fi_mr_regv(domain, iovs, 2, FI_SEND, 2, 3, 4, &mr, buf),
					 0);
		assert_memory_equal(&fake.iov, iovs, sizeof(fake.iov));
		assert_int_equal(fake.asked.attr.iov_count, count);
		assert_int_equal(fake.asked.attr.access, FI_SEND);
		assert_int_equal(fake.asked.attr.offset, 2);
		assert_int_equal(fake.asked.attr.requested_key, 3);
		assert_int_equal(fake.flags, 4);
		assert_ptr_equal(fake.asked.attr.context, buf);
		assert_ptr_equal(mr, fake.mr);
		release(mr);
	}
	fake_close();
}

static void members_that_the_program_does_not_know_are_not_read(void **state)
{
	union attr2 request = plain();
	struct fid_mr *mr;

	(void)state;
	memset(&request.attr.iface, 0xff, sizeof(request) - offsetof(struct fi_mr_attr, iface));
	assert_int_equal(fi_mr_regattr(fake_open(API1, CACHEABLE, 0), &request.attr, 0, &mr), 0);
	release(mr);
	assert_int_equal(fake.live, 1);
	assert_null(strstr(fake_close(), "passed"));
}

static void sub_region_gets_the_providers_own_base(void **state)
{
	union attr2 request = plain();
	struct fid_mr *real, *sub;

	(void)state;
	fake_open(API2, CACHEABLE, 0);
	request.base_mr = reg(buf, LEN, FI_REMOTE_READ);
	real = fake.mr;
	assert_int_equal(fi_mr_regattr(&fake.domain, &request.attr, 0, &sub), 0);
	assert_ptr_equal(fake.asked.base_mr, real);
	assert_memory_equal(fake.asked.known, request.known, sizeof(request.known));
	release(sub);
	release(request.base_mr);
	fake_close();
}

static void remote_rights_are_granted_only_once_asked_for(void **state)
{
	static const uint64_t rights[] = { FI_SEND, FI_REMOTE_READ, FI_READ, FI_REMOTE_WRITE };
	uint64_t asked = 0;

	(void)state;
	fake_open(API1, CACHEABLE, FI_RMA);
	for (size_t i = 0; i < COUNT(rights); i++) {
		asked |= rights[i];
		release(reg(buf, LEN, rights[i]));
		assert_int_equal(fake.regs, i + 1);
		assert_true(fake.asked.attr.access & rights[i]);
		assert_false(fake.asked.attr.access & ~asked & (FI_REMOTE_READ | FI_REMOTE_WRITE));
	}
	release(reg(buf, LEN, FI_RECV | FI_WRITE | FI_REMOTE_READ));
	assert_int_equal(fake.regs, COUNT(rights));
	fake_close();
}

/* As efa-direct on a card that has no RDMA. */
static void domain_for_messages_alone_is_cached_and_refuses_what_it_would(void **state)
{
	struct fid_domain *domain = fake_open(API1, CACHEABLE, FI_MSG);
	struct fid_mr *mr;

	(void)state;
	fake.refused = FI_READ | FI_WRITE;
	for (int i = 0; i < 3; i++)
		release(reg(buf, LEN, FI_SEND | FI_RECV));
	assert_int_equal(fake.regs, 1);
	assert_int_equal(fi_mr_reg(domain, buf, LEN, FI_WRITE, 0, 0, 0, &mr, NULL), -FI_EOPNOTSUPP);
	assert_int_equal(fi_mr_reg(domain, buf, LEN, FI_READ, 0, 0, 0, &mr, NULL), -FI_EOPNOTSUPP);
	fake_close();
}

static void rights_beyond_the_domains_are_kept_while_the_region_is_fit(void **state)
{
	struct fid_mr *mr;

	(void)state;
	fake_open(API1, CACHEABLE, FI_MSG);
	release(reg(buf, LEN, FI_WRITE));
	assert_int_equal(fake.asked.attr.access, FI_SEND | FI_WRITE);
	mr = reg(buf, LEN, FI_WRITE);
	assert_int_equal(fake.regs, 1);
	assert_int_equal(fi_mr_refresh(mr, iovs, 1, 0), 0);
	release(reg(buf, LEN, FI_WRITE));
	assert_int_equal(fake.regs, 2);
	release(mr);
	assert_int_equal(madvise(buf, LEN, MADV_DONTNEED), 0);
	release(reg(buf, LEN, FI_WRITE));
	assert_int_equal(fake.regs, 3);
	fake_close();
}

static void raw_attr_names_the_callers_buffer(void **state)
{
	size_t key_size = 8;
	struct fid_mr *mr;
	uint8_t key[8];
	uint64_t base;

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	mr = reg(buf + 100, 100, FI_REMOTE_READ);
	assert_int_equal(fi_mr_raw_attr(mr, &base, key, &key_size, 0), 0);
	assert_int_equal(base, (uintptr_t)buf + 100);
	assert_int_equal(fi_mr_enable(mr), 0);
	assert_int_equal(fi_mr_bind(mr, NULL, 0), -FI_ENOSYS);
	release(mr);
	assert_int_equal(fake.live, 1);
	fake_close();
}

static void bound_or_refreshed_region_is_not_reused(void **state)
{
	(void)state;
	fake_open(API1, CACHEABLE, 0);
	fake.grants_binding = true;
	for (int refresh = 0; refresh <= 1; refresh++) {
		struct fid_mr *mr = reg(buf, LEN, FI_REMOTE_WRITE), *other;

		assert_int_equal(refresh ? fi_mr_refresh(mr, iovs, 1, 0) : fi_mr_bind(mr, NULL, 0),
				 0);
		other = reg(buf, LEN, FI_REMOTE_WRITE);
		assert_int_not_equal(fi_mr_key(other), fi_mr_key(mr));
		release(mr);
		assert_int_equal(fake.live, 1);
		release(other);
	}
	fake_close();
}

static void full_device_evicts_and_other_errors_are_the_providers(void **state)
{
	char *other = map_fenced(LEN);
	struct fid_mr *held, *mr;

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	fake.limit = 1;
	release(reg(other, LEN, FI_SEND));
	held = reg(buf, LEN, FI_SEND);
	assert_int_equal(fi_mr_reg(&fake.domain, other, LEN, FI_SEND, 0, 0, 0, &mr, NULL),
			 -FI_ENOMEM);
	fake.error = -FI_EBADFLAGS;
	assert_int_equal(fi_mr_reg(&fake.domain, other, LEN, FI_SEND, 0, 0, 0, &mr, NULL),
			 -FI_EBADFLAGS);
	release(held);
	assert_non_null(strstr(fake_close(), " passed_failed=2\n"));
	unmap_fenced(other, LEN);
}

static void idle_regions_make_way_for_what_passes_through(void **state)
{
	const union attr2 request = plain();
	struct fid_domain *domain = fake_open(API1, CACHEABLE, 0);
	struct fid_mr *mr = NULL;

	(void)state;
	fake.limit = 1;
	for (int call = 0; call < 6; call++) {
		fake.when_full = call < 3 ? -FI_ENOMEM : -FI_EINVAL;
		release(reg(buf, LEN, FI_SEND));
		if (call % 3 == 0)
			assert_false(fi_mr_reg(domain, buf, 1, FI_SEND, 0, 0, 1, &mr, NULL));
		else if (call % 3 == 1)
			assert_false(fi_mr_regv(domain, iovs, 2, FI_SEND, 0, 0, 0, &mr, NULL));
		else
			assert_false(fi_mr_regattr(domain, &request.attr, 1, &mr));
		release(mr);
	}
	fake_close();
}

static void einval_evicts_when_the_device_is_full_and_only_then(void **state)
{
	struct fid_domain *domain = fake_open(API1, CACHEABLE, 0);
	char *other = map_fenced(LEN);
	struct fid_mr *mr;

	(void)state;
	release(reg(other, LEN, FI_SEND));
	for (int i = 0; i < 1000; i++)
		assert_int_equal(fi_mr_reg(domain, buf, 1, FI_SEND, 0, 0, FAKE_BAD_FLAG, &mr, NULL),
				 -FI_EINVAL);
	assert_int_equal(fake.live, 1);

	fake.limit = 1;
	fake.when_full = -FI_EINVAL;
	release(reg(buf, LEN, FI_SEND));
	assert_null(strstr(fake_close(), "passed_failed"));
	unmap_fenced(other, LEN);
}

static void idle_regions_go_before_a_fork_that_would_hide_their_pages(void **state)
{
	(void)state;
	setenv("RDMAV_FORK_SAFE", "1", 1);
	fake_open(API1, CACHEABLE, 0);
	release(reg(buf, LEN, FI_SEND));
	unsetenv("RDMAV_FORK_SAFE");
	assert_int_equal(fake.live, 1);
	if (!fork())
		_exit(0);
	wait(NULL);
	assert_int_equal(fake.live, 0);
	fake_close();
}

static void bad_setting_leaves_the_program_working(void **state)
{
	const union attr2 request = plain();

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	setenv("REGCACHE_MAX_BYTES", "lots", 1);
	assert_passes_through(&request, 0, "failed");
	unsetenv("REGCACHE_MAX_BYTES");
}

static void domain_that_refuses_to_close_goes_on_caching(void **state)
{
	struct fid_mr *mr;

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	mr = reg(buf, LEN, FI_SEND);
	assert_int_equal(fi_close(&fake.domain.fid), -FI_EBUSY);
	release(mr);
	release(reg(buf, LEN, FI_SEND));
	assert_int_equal(fake.regs, 1);
	assert_non_null(strstr(fake_close(), " hits=1 "));
	assert_int_equal(fake.live, 0);
}

static void provider_may_close_a_region_with_its_domain(void **state)
{
	(void)state;
	fake_open(API1, CACHEABLE, 0);
	fake.own = reg(buf, LEN, FI_SEND);
	fake_close();
	assert_int_equal(fake.live, 0);
}

static void region_may_outlive_its_domain(void **state)
{
	struct fid_mr *mr;

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	fake.closes_anyway = true;
	mr = reg(buf, LEN, FI_SEND);
	fake_close();
	release(mr);
	assert_int_equal(fake.live, 0);
}

static void domain_opened_twice_has_one_cache(void **state)
{
	const union attr2 request = plain();

	(void)state;
	fake_open(API1, CACHEABLE, 0);
	release(reg(buf, LEN, FI_SEND));
	assert_int_equal(fi_close(&fake_open_again(CACHEABLE)->fid), 0);
	release(reg(buf, LEN, FI_SEND));
	assert_int_equal(fake.regs, 1);
	fake_close();

	fake_open(API1, CACHEABLE, 0);
	assert_int_equal(fi_close(&fake_open_again(0)->fid), 0);
	assert_passes_through(&request, 0, "caller_keys");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unsuitable_domains_pass_through),
		cmocka_unit_test(unsuitable_requests_pass_through),
		cmocka_unit_test(dmabuf_flag_means_nothing_to_an_older_program),
		cmocka_unit_test(reg_and_regv_pass_their_arguments_on),
		cmocka_unit_test(members_that_the_program_does_not_know_are_not_read),
		cmocka_unit_test(sub_region_gets_the_providers_own_base),
		cmocka_unit_test(remote_rights_are_granted_only_once_asked_for),
		cmocka_unit_test(domain_for_messages_alone_is_cached_and_refuses_what_it_would),
		cmocka_unit_test(rights_beyond_the_domains_are_kept_while_the_region_is_fit),
		cmocka_unit_test(raw_attr_names_the_callers_buffer),
		cmocka_unit_test(bound_or_refreshed_region_is_not_reused),
		cmocka_unit_test(full_device_evicts_and_other_errors_are_the_providers),
		cmocka_unit_test(idle_regions_make_way_for_what_passes_through),
		cmocka_unit_test(einval_evicts_when_the_device_is_full_and_only_then),
		cmocka_unit_test(idle_regions_go_before_a_fork_that_would_hide_their_pages),
		cmocka_unit_test(bad_setting_leaves_the_program_working),
		cmocka_unit_test(domain_that_refuses_to_close_goes_on_caching),
		cmocka_unit_test(provider_may_close_a_region_with_its_domain),
		cmocka_unit_test(region_may_outlive_its_domain),
		cmocka_unit_test(domain_opened_twice_has_one_cache),
	};

	if (argc != 2)
		return 2;
	setenv("REGCACHE_STATS", "1", 1);
	setenv("OMPI_COMM_WORLD_RANK", "7", 1);
	fake_load_hook(argv[1]);
	buf = map_fenced(LEN);
	iovs[0] = (struct iovec){ buf + 1, 100 };
	iovs[1] = (struct iovec){ buf + 200, 100 };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
