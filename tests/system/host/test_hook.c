// SPDX-License-Identifier: BSD-2-Clause
/*
 * The hook over real providers, which hand out a new key for each registration.
 *
 * usage: regcache-run test_hook PROVIDER...
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#include "support.h"

#define LEN (16 * KIB)
#define MODE_BASIC 1 /* provider keys and virtual addresses, which even tcp then grants */
#define THREADS 4

static const char *provider;

struct link {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
};

static struct link link_open(void)
{
	struct fi_info *hints = fi_allocinfo();
	bool layered = strchr(provider, ';');
	struct link link;

	assert_non_null(hints);
	hints->caps = FI_MSG | FI_RMA | (layered ? FI_ATOMIC : 0);
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA | 1ULL << 55 /* FI_LOCAL_MR */;
	hints->ep_attr->type = layered ? FI_EP_RDM : FI_EP_MSG;
	hints->domain_attr->mr_mode = MODE_BASIC;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->fabric_attr->prov_name = strdup(provider);
	assert_int_equal(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &link.info), 0);
	fi_freeinfo(hints);
	/* tcp offers counters on regions unasked, and the hook would then have to allow for them.
	 */
	link.info->caps &= ~FI_RMA_EVENT;
	assert_int_equal(fi_fabric(link.info->fabric_attr, &link.fabric, NULL), 0);
	assert_int_equal(fi_domain(link.fabric, link.info, &link.domain, NULL), 0);
	return link;
}

static void link_close(struct link *link)
{
	assert_int_equal(fi_close(&link->domain->fid), 0);
	assert_int_equal(fi_close(&link->fabric->fid), 0);
	fi_freeinfo(link->info);
}

/* A registration and its close. It asserts nothing, so that any thread may call it. */
static uint64_t key_for(struct fid_domain *domain, void *buf, size_t len)
{
	struct fid_mr *mr;
	uint64_t key;

	if (fi_mr_reg(domain, buf, len, FI_RECV | FI_REMOTE_READ, 0, 0, 0, &mr, NULL))
		abort();
	key = fi_mr_key(mr);
	if (fi_close(&mr->fid))
		abort();
	return key;
}

static void replace_pages(void *buf)
{
	if (mmap(buf, LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) != buf)
		abort();
}

static void key_lasts_until_the_pages_change(void **state)
{
	struct link link = link_open();
	char *buf = map_fenced(LEN);
	uint64_t key = key_for(link.domain, buf, LEN);

	(void)state;
	assert_int_equal(key_for(link.domain, buf, LEN), key);
	assert_int_equal(key_for(link.domain, buf + 100, 5000), key);
	replace_pages(buf);
	assert_int_not_equal(key_for(link.domain, buf, LEN), key);
	link_close(&link);
	unmap_fenced(buf, LEN);
}

static void every_call_shares_the_region_but_not_the_context(void **state)
{
	struct iovec iov = { .iov_base = map_fenced(LEN), .iov_len = LEN };
	struct link link = link_open();
	struct fid_mr *mr[3];
	/* A newer libfabric may copy more of this than our headers know. */
	struct fi_mr_attr attr[2] = {
		{ .mr_iov = &iov, .iov_count = 1, .access = FI_RECV, .context = &mr[2] },
	};

	(void)state;
	assert_int_equal(
		fi_mr_reg(link.domain, iov.iov_base, LEN, FI_RECV, 0, 0, 0, &mr[0], &mr[0]), 0);
	assert_int_equal(fi_mr_regv(link.domain, &iov, 1, FI_RECV, 0, 0, 0, &mr[1], &mr[1]), 0);
	assert_int_equal(fi_mr_regattr(link.domain, attr, 0, &mr[2]), 0);
	for (size_t i = 0; i < COUNT(mr); i++) {
		assert_int_equal(mr[i]->fid.fclass, FI_CLASS_MR);
		assert_ptr_equal(mr[i]->fid.context, &mr[i]);
		assert_int_equal(fi_mr_key(mr[i]), fi_mr_key(mr[0]));
		assert_ptr_equal(fi_mr_desc(mr[i]), fi_mr_desc(mr[0]));
	}
	for (size_t i = 0; i < COUNT(mr); i++)
		assert_int_equal(fi_close(&mr[i]->fid), 0);
	link_close(&link);
	unmap_fenced(iov.iov_base, LEN);
}

/* rxm adds remote read to the first of these, so a second cache below would give both one key. */
static void layered_provider_gets_a_key_for_each_region(void **state)
{
	struct link link = link_open();
	char *buf = map_fenced(LEN);
	struct fid_mr *local, *remote;

	(void)state;
	assert_int_equal(fi_mr_reg(link.domain, buf, LEN, FI_SEND, 0, 0, 0, &local, NULL), 0);
	assert_int_equal(fi_mr_reg(link.domain, buf, LEN, FI_REMOTE_READ, 0, 0, 0, &remote, NULL),
			 0);
	assert_int_not_equal(fi_mr_key(local), fi_mr_key(remote));
	assert_int_equal(fi_close(&local->fid), 0);
	assert_int_equal(fi_close(&remote->fid), 0);
	link_close(&link);
	unmap_fenced(buf, LEN);
}

struct worker {
	pthread_t thread;
	struct link *shared;
	struct link own;
	char *common;
	int stale, misses;
};

static void *work(void *arg)
{
	struct worker *worker = arg;
	char *buf = map_fenced(LEN);

	for (int round = 0; round < 25; round++) {
		struct fid_domain *domain = round % 2 ? worker->shared->domain : worker->own.domain;
		uint64_t key = key_for(domain, buf, LEN);

		key_for(worker->shared->domain, worker->common, LEN);
		worker->misses += key_for(domain, buf, LEN) != key;
		replace_pages(buf);
		worker->stale += key_for(domain, buf, LEN) == key;
	}
	unmap_fenced(buf, LEN);
	return NULL;
}

static void threads_share_some_domains_and_own_others(void **state)
{
	struct worker workers[THREADS] = { 0 };
	struct link shared = link_open();
	char *common = map_fenced(LEN);
	int stale = 0, misses = 0;

	(void)state;
	for (int i = 0; i < THREADS; i++)
		workers[i] =
			(struct worker){ .shared = &shared, .own = link_open(), .common = common };
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	for (int i = 0; i < THREADS; i++) {
		assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
		link_close(&workers[i].own);
		stale += workers[i].stale;
		misses += workers[i].misses;
	}
	link_close(&shared);
	unmap_fenced(common, LEN);
	assert_int_equal(stale, 0);
	/* A get may miss while another thread's change is being reported. */
	assert_in_range(misses, 0, THREADS * 25 / 2);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(key_lasts_until_the_pages_change),
		cmocka_unit_test(every_call_shares_the_region_but_not_the_context),
		cmocka_unit_test(layered_provider_gets_a_key_for_each_region),
		cmocka_unit_test(threads_share_some_domains_and_own_others),
	};
	int failed = argc < 2;

	for (int i = 1; i < argc; i++) {
		provider = argv[i];
		printf("%s, libfabric %u.%u\n", provider, FI_MAJOR(fi_version()),
		       FI_MINOR(fi_version()));
		failed |= cmocka_run_group_tests(tests, NULL, NULL);
	}
	return failed != 0;
}
