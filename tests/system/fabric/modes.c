/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the backend asks of a domain. The domain is a stand-in that follows fi_mr(3): the providers
 * that bind regions to endpoints, have short keys or take device memory all need hardware.
 */
#include <errno.h>
#include <string.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <regcache/fabric.h>
#include <regcache/pair.h>

#include "../backend/fi_dmabuf.h"
#include "support.h"

#define PROVIDER_KEY 0xabcd00

struct mr {
	struct fid_mr fid;
	bool open, enabled;
	struct fid *bound_to;
	struct fi_mr_attr attr;
	struct iovec iov;
	uint64_t flags;
	struct fi_mr_dmabuf dmabuf;
};

static struct {
	struct fid_domain domain;
	struct fi_domain_attr domain_attr;
	struct fi_fabric_attr fabric_attr;
	struct fi_info info;
	struct mr mrs[300];
	uint64_t refused_access;
	int when_full, reg_error, bind_error, enable_error;
	struct regcache_fabric_config config;
	struct regcache *cache;
	char *buf;
} t;

#define BUF_LEN (COUNT(t.mrs) * 2 * page_size())

static int mr_close(struct fid *fid)
{
	((struct mr *)fid)->open = false;
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
	assert_int_equal(flags, 0);
	assert_false(((struct mr *)fid)->enabled);
	((struct mr *)fid)->bound_to = to;
	return t.bind_error;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	struct mr *mr = (struct mr *)fid;

	(void)arg;
	assert_int_equal(command, FI_ENABLE);
	assert_non_null(mr->bound_to);
	mr->enabled = true;
	/* As on real providers, the key comes into being here. */
	mr->fid.key = PROVIDER_KEY;
	return t.enable_error;
}

static int regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		   struct fid_mr **out)
{
	static struct fi_ops ops = { .close = mr_close, .bind = mr_bind, .control = mr_control };
	bool provider_key = t.domain_attr.mr_mode & FI_MR_PROV_KEY || t.domain_attr.mr_mode == 1;
	struct mr *mr = NULL;

	(void)fid;
	if (t.reg_error)
		return t.reg_error;
	if (attr->access & t.refused_access)
		return -FI_EOPNOTSUPP;
	for (struct mr *it = t.mrs; it < t.mrs + COUNT(t.mrs); it++) {
		if (it->open && !provider_key && it->fid.key == attr->requested_key)
			return -FI_ENOKEY;
		if (!it->open)
			mr = it;
	}
	if (!mr)
		return t.when_full ? t.when_full : -FI_ENOMEM;
	*mr = (struct mr){ .open = true, .attr = *attr, .iov = *attr->mr_iov, .flags = flags };
	if (flags & FI_MR_DMABUF)
		mr->dmabuf = *(const struct fi_mr_dmabuf *)attr->mr_iov;
	mr->fid.fid.ops = &ops;
	mr->fid.mem_desc = &mr->iov;
	mr->fid.key = provider_key ? PROVIDER_KEY : attr->requested_key;
	if (t.domain_attr.mr_mode & FI_MR_ENDPOINT)
		mr->fid.key = FI_KEY_NOTAVAIL;
	*out = &mr->fid;
	return 0;
}

static size_t open_mrs(void)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT(t.mrs); i++)
		count += t.mrs[i].open;
	return count;
}

static int set_up(void **state)
{
	static struct fi_ops_mr ops = { .size = sizeof(ops), .regattr = regattr };

	(void)state;
	memset(&t, 0, sizeof(t));
	t.domain.fid.fclass = FI_CLASS_DOMAIN;
	t.domain.mr = &ops;
	t.domain_attr.mr_key_size = 8;
	/* No thread of the library's may enter the stand-in. */
	t.domain_attr.threading = FI_THREAD_DOMAIN;
	t.fabric_attr.api_version = FI_VERSION(1, 17);
	t.info.caps = FI_RMA | FI_ATOMIC;
	t.info.domain_attr = &t.domain_attr;
	t.info.fabric_attr = &t.fabric_attr;
	t.config.size = sizeof(t.config);
	t.buf = map_fenced(BUF_LEN);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	if (t.cache)
		assert_int_equal(regcache_close(t.cache), 0);
	assert_int_equal(open_mrs(), 0);
	unmap_fenced(t.buf, BUF_LEN);
	return 0;
}

static int make_backend(struct regcache_backend *backend)
{
	*backend = (struct regcache_backend){ .size = sizeof(*backend) };
	return regcache_fabric_backend(&t.domain, &t.info, &t.config, backend);
}

static void open_cache(int mode)
{
	struct regcache_backend backend;

	if (t.cache)
		assert_int_equal(regcache_close(t.cache), 0);
	t.domain_attr.mr_mode = mode;
	assert_int_equal(make_backend(&backend), 0);
	assert_int_equal(regcache_open(&backend, NULL, &t.cache), 0);
}

static char *nth_buffer(size_t n)
{
	return t.buf + 2 * n * page_size();
}

/* Registers the first buffer privately, and copies out what the domain and the cache made. */
static int try_reg(struct regcache_request req, struct mr *mr, struct regcache_region *copy)
{
	const struct regcache_region *region;
	int ret;

	req.size = sizeof(req);
	req.addr = (uintptr_t)t.buf;
	req.len = 100;
	req.flags |= REGCACHE_GET_PRIVATE;
	ret = regcache_get_ex(t.cache, &req, &region);
	if (ret)
		return ret;
	if (mr)
		*mr = *(struct mr *)regcache_fabric_mr(region);
	if (copy)
		*copy = *region;
	regcache_put(t.cache, region);
	return 0;
}

static struct mr reg_with(uint32_t access, uint32_t memory)
{
	struct mr mr = { 0 };

	assert_int_equal(
		try_reg((struct regcache_request){ .access = access, .memory = memory }, &mr, NULL),
		0);
	return mr;
}

static int reg_error(uint32_t access, uint32_t memory)
{
	return try_reg((struct regcache_request){ .access = access, .memory = memory }, NULL, NULL);
}

static void rights_map_exactly(void **state)
{
	const uint64_t local = FI_SEND | FI_WRITE, writable = local | FI_RECV | FI_READ;

	(void)state;
	open_cache(0);
	assert_int_equal(reg_with(0, 0).attr.access, local);
	assert_int_equal(reg_with(REGCACHE_LOCAL_WRITE, 0).attr.access, writable);
	assert_int_equal(reg_with(REGCACHE_REMOTE_READ, 0).attr.access, local | FI_REMOTE_READ);
	assert_int_equal(reg_with(REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_WRITE, 0).attr.access,
			 writable | FI_REMOTE_WRITE);
	assert_int_equal(reg_with(REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_ATOMIC, 0).attr.access,
			 writable | FI_REMOTE_READ | FI_REMOTE_WRITE);

	t.info.caps |= FI_COLLECTIVE;
	open_cache(FI_MR_COLLECTIVE);
	assert_int_equal(reg_with(0, 0).attr.access, local | FI_COLLECTIVE);
}

static void right_that_the_domain_lacks_is_an_error(void **state)
{
	(void)state;
	t.info.caps = FI_RMA;
	open_cache(0);
	assert_int_not_equal(reg_error(REGCACHE_REMOTE_ATOMIC, 0), 0);
	t.info.caps = FI_MSG;
	open_cache(0);
	assert_int_not_equal(reg_error(REGCACHE_REMOTE_READ, 0), 0);
	assert_int_equal(reg_error(REGCACHE_LOCAL_WRITE, 0), 0);
}

/* As efa-direct on a card that has no RDMA. */
static void domain_for_messages_alone_is_asked_for_no_rma_right(void **state)
{
	(void)state;
	t.info.caps = FI_MSG | FI_SEND | FI_RECV;
	t.refused_access = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	open_cache(FI_MR_PROV_KEY);
	assert_int_equal(reg_with(0, 0).attr.access, FI_SEND);
	assert_int_equal(reg_with(REGCACHE_LOCAL_WRITE, 0).attr.access, FI_SEND | FI_RECV);
}

static size_t kept_of(size_t count)
{
	open_cache(0);
	for (size_t i = 0; i < count; i++)
		cycle(t.cache, nth_buffer(i), 1, 0);
	return stats_of(t.cache).regions;
}

static void mr_cnt_is_a_limit_only_where_it_is_the_devices(void **state)
{
	(void)state;
	t.domain_attr.mr_cnt = 100;
	t.fabric_attr.prov_name = "cxi";
	assert_int_equal(kept_of(200), 200);
	t.fabric_attr.prov_name = "verbs;ofi_rxm";
	assert_int_equal(kept_of(200), 100);
	t.fabric_attr.prov_name = "efa";
	assert_int_equal(kept_of(200), 100);
}

static void keys_and_addresses_follow_the_mode(void **state)
{
	static const struct {
		int mode;
		bool provider_key, virtual;
	} cases[] = {
		{ 0, false, false },
		{ FI_MR_PROV_KEY, true, false },
		{ FI_MR_VIRT_ADDR | FI_MR_LOCAL | FI_MR_RMA_EVENT, false, true },
		{ FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED, true, true },
		{ 1 /* FI_MR_BASIC */, true, true },
		{ 2 /* FI_MR_SCALABLE */, false, false },
	};

	(void)state;
	t.config.first_key = 77;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct regcache_region region = { 0 };

		open_cache(cases[i].mode);
		assert_int_equal(try_reg((struct regcache_request){ 0 }, NULL, &region), 0);
		assert_int_equal(region.rkey, cases[i].provider_key ? PROVIDER_KEY : 77);
		assert_int_equal(region.iova, cases[i].virtual ? (uintptr_t)t.buf : 0);
	}
}

static void modes_that_cannot_be_honoured_are_refused(void **state)
{
	const int modes[] = { FI_MR_RAW, FI_MR_MMU_NOTIFY, 1 << 20 };
	struct regcache_backend backend;

	(void)state;
	for (size_t i = 0; i < COUNT(modes); i++) {
		t.domain_attr.mr_mode = modes[i] | FI_MR_LOCAL;
		assert_int_equal(make_backend(&backend), -ENOTSUP);
		assert_null(backend.reg);
	}
}

static void bad_arguments_are_refused(void **state)
{
	struct regcache_backend backend = { .size = sizeof(backend) }, unsized = { 0 };

	(void)state;
	assert_int_equal(regcache_fabric_backend(NULL, &t.info, NULL, &backend), -EINVAL);
	assert_int_equal(regcache_fabric_backend(&t.domain, NULL, NULL, &backend), -EINVAL);
	assert_int_equal(regcache_fabric_backend(&t.domain, &t.info, NULL, &unsized), -EINVAL);
	t.domain_attr.mr_mode = FI_MR_ENDPOINT;
	assert_int_equal(make_backend(&backend), -EINVAL);
	t.domain_attr.mr_mode = 0;
	t.domain_attr.mr_key_size = 2;
	t.config.first_key = 1 << 16;
	assert_int_equal(make_backend(&backend), -EINVAL);
	t.config.first_key = 0;
	t.config.last_key = 1 << 16;
	assert_int_equal(make_backend(&backend), -EINVAL);
	t.config.last_key = 0;
	t.config.flags = REGCACHE_FABRIC_EXPORT_DMABUF << 1;
	assert_int_equal(make_backend(&backend), -EINVAL);
	t.config = (struct regcache_fabric_config){ 0 };
	assert_int_equal(make_backend(&backend), -EINVAL);
}

static void region_is_bound_and_enabled_or_undone(void **state)
{
	struct regcache_region region = { 0 };
	struct mr mr = { 0 };
	struct fid_ep ep;

	(void)state;
	t.config.ep = &ep;
	open_cache(FI_MR_PROV_KEY);
	assert_null(reg_with(0, 0).bound_to);

	open_cache(FI_MR_PROV_KEY | FI_MR_ENDPOINT);
	assert_int_equal(try_reg((struct regcache_request){ 0 }, &mr, &region), 0);
	assert_ptr_equal(mr.bound_to, &ep.fid);
	assert_true(mr.enabled);
	assert_int_equal(region.rkey, PROVIDER_KEY);

	t.enable_error = -FI_EOPBADSTATE;
	assert_int_equal(reg_error(0, 0), -EIO);
	t.bind_error = -FI_EINVAL;
	assert_int_equal(reg_error(0, 0), -EINVAL);
	assert_int_equal(open_mrs(), 0);
}

static void short_keys_are_recycled_by_eviction(void **state)
{
	(void)state;
	t.domain_attr.mr_key_size = 1;
	open_cache(0);
	for (size_t i = 0; i < COUNT(t.mrs); i++)
		assert_in_range(cycle(t.cache, nth_buffer(i), 1, REGCACHE_REMOTE_READ), 0, 255);
	assert_true(stats_of(t.cache).evictions >= COUNT(t.mrs) - 256);
}

static void device_that_says_einval_when_full_is_relieved(void **state)
{
	(void)state;
	t.when_full = -FI_EINVAL;
	open_cache(0);
	for (size_t i = 0; i < 2 * COUNT(t.mrs); i++)
		cycle(t.cache, t.buf + i * page_size(), 1, 0);
	assert_int_equal(open_mrs(), COUNT(t.mrs));
}

static void taken_keys_are_skipped_and_dead_ones_come_last(void **state)
{
	const struct regcache_region *held[3], *more;

	(void)state;
	t.config.first_key = 10;
	t.config.last_key = 13;
	t.mrs[0] = (struct mr){ .open = true, .fid.key = 11 };
	open_cache(0);
	assert_int_equal(reg_with(0, 0).fid.key, 10);
	for (size_t i = 0; i < COUNT(held); i++)
		assert_int_equal(regcache_get(t.cache, nth_buffer(i), 1, 0, &held[i]), 0);
	assert_int_equal(held[0]->rkey, 12);
	assert_int_equal(held[1]->rkey, 13);
	assert_int_equal(held[2]->rkey, 10);

	assert_int_equal(regcache_get(t.cache, nth_buffer(3), 1, 0, &more), -ENOSPC);
	regcache_put(t.cache, held[1]);
	assert_int_equal(cycle(t.cache, nth_buffer(3), 1, 0), 13);
	regcache_put(t.cache, held[0]);
	regcache_put(t.cache, held[2]);
	t.mrs[0].open = false;
}

static void provider_keys_cannot_follow_a_given_key(void **state)
{
	struct regcache_pair_config config = { sizeof(config), REGCACHE_PAIR_SAME_KEY, NULL, NULL };
	struct regcache_backend first, second, pair = { .size = sizeof(pair) };
	const struct regcache_backend *members[] = { &first, &second };

	(void)state;
	t.domain_attr.mr_mode = FI_MR_PROV_KEY;
	assert_int_equal(make_backend(&first), 0);
	assert_int_equal(make_backend(&second), 0);
	assert_int_equal(regcache_pair_backend(members, 2, &config, &pair), 0);
	assert_int_equal(regcache_open(&pair, NULL, &t.cache), 0);
	assert_int_equal(reg_error(0, 0), -ENOTSUP);
}

static void device_memory_names_its_kind_and_device(void **state)
{
	const enum fi_hmem_iface ifaces[] = { FI_HMEM_CUDA, FI_HMEM_ROCR, FI_HMEM_ZE,
					      FI_HMEM_NEURON };
	const uint32_t kinds[] = { REGCACHE_MEMORY_CUDA, REGCACHE_MEMORY_ROCM, REGCACHE_MEMORY_ZE,
				   REGCACHE_MEMORY_NEURON };

	(void)state;
	open_cache(0);
	assert_int_equal(reg_error(0, REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0)), -ENOTSUP);

	t.info.caps |= FI_HMEM;
	t.config.reg_flags = FI_HMEM_DEVICE_ONLY;
	open_cache(FI_MR_HMEM);
	for (size_t i = 0; i < COUNT(kinds); i++) {
		struct mr mr = reg_with(0, REGCACHE_MEMORY(kinds[i], 3));

		assert_int_equal(mr.attr.iface, ifaces[i]);
		assert_int_equal(mr.attr.device.reserved, 3);
		assert_int_equal(mr.flags, FI_HMEM_DEVICE_ONLY);
	}
	assert_int_equal(reg_with(0, 0).attr.iface, FI_HMEM_SYSTEM);
	assert_int_equal(reg_error(0, REGCACHE_MEMORY(128, 0)), -ENOTSUP);
}

static void dmabuf_needs_version_1_20(void **state)
{
	struct regcache_request req = { .flags = REGCACHE_GET_DMABUF, .fd = 2 };

	(void)state;
	open_cache(0);
	assert_int_equal(try_reg(req, NULL, NULL), -ENOTSUP);
	struct mr mr = { 0 };

	t.fabric_attr.api_version = FI_VERSION(1, 20);
	open_cache(0);
	assert_int_equal(try_reg(req, &mr, NULL), 0);
	assert_int_equal(mr.flags, FI_MR_DMABUF);
}

static void widened_dmabuf_starts_that_much_earlier(void **state)
{
	struct regcache_request req = { .size = sizeof(req),
					.addr = (uintptr_t)t.buf + 0x100,
					.len = 1,
					.flags = REGCACHE_GET_DMABUF,
					.fd_offset = page_size() + 0x100 };
	const struct regcache_region *region;
	struct regcache_backend backend;
	struct mr *mr;

	(void)state;
	t.fabric_attr.api_version = FI_VERSION(1, 20);
	assert_int_equal(make_backend(&backend), 0);
	backend.align = page_size();
	assert_int_equal(regcache_open(&backend, NULL, &t.cache), 0);
	assert_int_equal(regcache_get_ex(t.cache, &req, &region), 0);
	mr = (struct mr *)regcache_fabric_mr(region);
	assert_int_equal(mr->dmabuf.offset, page_size());
	assert_ptr_equal(mr->dmabuf.base_addr, t.buf - page_size());
	regcache_put(t.cache, region);
	req.fd_offset = 0;
	assert_int_equal(regcache_get_ex(t.cache, &req, &region), -EINVAL);
}

static void errors_become_errnos(void **state)
{
	static const int cases[][2] = { { FI_ENOKEY, ENOKEY },	  { 270 /* FI_ENOMR */, ENOSPC },
					{ FI_EBADFLAGS, EINVAL }, { FI_EOTHER, EIO },
					{ FI_ENOMEM, ENOMEM },	  { FI_EFAULT, EFAULT } };

	(void)state;
	open_cache(FI_MR_PROV_KEY);
	for (size_t i = 0; i < COUNT(cases); i++) {
		t.reg_error = -cases[i][0];
		assert_int_equal(reg_error(0, 0), -cases[i][1]);
	}
}

static void only_a_thread_safe_domain_admits_our_threads(void **state)
{
	struct regcache_backend backend;

	(void)state;
	assert_int_equal(make_backend(&backend), 0);
	assert_int_equal(backend.flags, REGCACHE_BACKEND_VAGUE_ERRORS);
	backend.close(backend.ctx);

	t.domain_attr.threading = FI_THREAD_SAFE;
	assert_int_equal(make_backend(&backend), 0);
	assert_int_equal(backend.flags,
			 REGCACHE_BACKEND_VAGUE_ERRORS | REGCACHE_BACKEND_ANY_THREAD);
	backend.close(backend.ctx);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(rights_map_exactly),
		TEST(right_that_the_domain_lacks_is_an_error),
		TEST(domain_for_messages_alone_is_asked_for_no_rma_right),
		TEST(mr_cnt_is_a_limit_only_where_it_is_the_devices),
		TEST(keys_and_addresses_follow_the_mode),
		TEST(modes_that_cannot_be_honoured_are_refused),
		TEST(bad_arguments_are_refused),
		TEST(region_is_bound_and_enabled_or_undone),
		TEST(short_keys_are_recycled_by_eviction),
		TEST(device_that_says_einval_when_full_is_relieved),
		TEST(taken_keys_are_skipped_and_dead_ones_come_last),
		TEST(provider_keys_cannot_follow_a_given_key),
		TEST(device_memory_names_its_kind_and_device),
		TEST(dmabuf_needs_version_1_20),
		TEST(widened_dmabuf_starts_that_much_earlier),
		TEST(errors_become_errnos),
		TEST(only_a_thread_safe_domain_admits_our_threads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
