// SPDX-License-Identifier: BSD-2-Clause
/*
 * The verbs adapter on a stand-in NIC, for what Soft-RoCE cannot show: GPU memory, by stand-in
 * runtimes, and threads under a sanitizer. It is linked with the adapter before the stand-in.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <regcache/device.h>

#include "gpus.h"
#include "observe.h"
#include "standin.h"

#define ALLOCATION (2 * MIB)
#define SLICE (16 * KIB)
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)
#define THREADS 4
#define ROUNDS 60

static struct standin nic;
static struct ibv_pd *pd;

static int set_up(void **state)
{
	(void)state;
	nic = (struct standin){ .attr = { .max_mr = 1000, .max_mr_size = SIZE_MAX },
				.maps_dmabufs = true };
	pd = ibv_alloc_pd(&nic.context);
	return !pd;
}

static int tear_down(void **state)
{
	(void)state;
	assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(nic.live, 0);
	return 0;
}

static uint32_t done_with(struct ibv_mr *mr)
{
	uint32_t key;

	assert_non_null(mr);
	key = mr->lkey;
	assert_int_equal(ibv_dereg_mr(mr), 0);
	return key;
}

static uint32_t by_pointer(uintptr_t addr)
{
	return done_with(ibv_reg_mr(pd, (void *)addr, SLICE, RIGHTS));
}

/* With a new descriptor each time, as UCX does it. */
static uint32_t by_dmabuf(const struct gpu *gpu, uintptr_t addr)
{
	struct ibv_mr *mr;
	uint64_t offset;
	int fd;

	assert_int_equal(regcache_export_dmabuf(gpu->kind, addr, SLICE, &fd, &offset), 0);
	mr = ibv_reg_dmabuf_mr(pd, offset, SLICE, addr, fd, RIGHTS);
	assert_non_null(mr);
	assert_int_equal((uintptr_t)mr->addr, offset);
	assert_int_equal(nic.last.offset, offset);
	assert_int_equal(nic.last.iova, addr);
	close(fd);
	return done_with(mr);
}

static void gpu_memory_is_kept_until_it_is_freed(void **state)
{
	(void)state;
	for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
		const uintptr_t base = gpu->alloc(ALLOCATION), addr = base + 3 * SLICE;
		const uint32_t pointer = by_pointer(addr), dmabuf = by_dmabuf(gpu, addr);

		assert_int_not_equal(pointer, dmabuf);
		assert_int_equal(by_pointer(addr), pointer);
		assert_int_equal(by_dmabuf(gpu, addr), dmabuf);
		gpu->free(base);
		assert_int_equal(gpu->alloc(ALLOCATION), base);
		assert_true(by_pointer(addr) > dmabuf);
		assert_true(by_dmabuf(gpu, addr) > dmabuf);
		gpu->free(base);
	}
}

static void a_dmabuf_at_no_devices_address_is_not_kept(void **state)
{
	char *buf = map_fenced(SLICE);
	int fd = memfd_create("dmabuf", MFD_CLOEXEC);
	const uint32_t host = by_pointer((uintptr_t)buf);

	(void)state;
	assert_int_equal(ftruncate(fd, SLICE), 0);
	for (int i = 0; i < 2; i++) {
		assert_true(done_with(ibv_reg_dmabuf_mr(pd, 0, SLICE, (uintptr_t)buf, fd, RIGHTS)) >
			    host);
		assert_int_equal(nic.live, 1);
	}
	close(fd);
	unmap_fenced(buf, SLICE);
}

static void a_pass_through_gets_the_room_of_idle_regions(void **state)
{
	char *buf = map_fenced(SLICE);

	(void)state;
	nic.attr.max_mr = 1;
	by_pointer((uintptr_t)buf);
	done_with(ibv_reg_mr(pd, buf, SLICE, RIGHTS | IBV_ACCESS_MW_BIND));
	unmap_fenced(buf, SLICE);
}

static void domains_past_the_limit_still_work(void **state)
{
	struct ibv_pd *more[256];
	char *buf = map_fenced(SLICE);

	(void)state;
	for (size_t i = 0; i < COUNT(more); i++)
		more[i] = ibv_alloc_pd(&nic.context);
	done_with(ibv_reg_mr(more[COUNT(more) - 1], buf, SLICE, RIGHTS));
	assert_int_equal(nic.live, 0);
	done_with(ibv_reg_mr(more[COUNT(more) - 2], buf, SLICE, RIGHTS));
	assert_int_equal(nic.live, 1);
	for (size_t i = 0; i < COUNT(more); i++)
		assert_int_equal(ibv_dealloc_pd(more[i]), 0);
	unmap_fenced(buf, SLICE);
}

static void many_domains_take_few_threads(void **state)
{
	const long threads = process_status("Threads");
	char *buf = map_fenced(SLICE);
	struct ibv_pd *more[32];

	(void)state;
	for (size_t i = 0; i < COUNT(more); i++) {
		more[i] = ibv_alloc_pd(&nic.context);
		done_with(ibv_reg_mr(more[i], buf, SLICE, RIGHTS));
	}
	assert_int_equal(nic.live, COUNT(more));
	/* The reapers, the monitor's thread, and perhaps a sanitizer's. */
	assert_in_range(process_status("Threads") - threads, 0, 8 + 2);
	for (size_t i = 0; i < COUNT(more); i++)
		assert_int_equal(ibv_dealloc_pd(more[i]), 0);
	unmap_fenced(buf, SLICE);
}

static void *be_refused(void *buf)
{
	struct standin full = { .attr.max_mr_size = SIZE_MAX };

	return ibv_reg_mr(&(struct ibv_pd){ .context = &full.context }, buf, SLICE, RIGHTS);
}

static void a_domain_ends_after_the_deregs_of_other_threads(void **state)
{
	char *buf = map_fenced(SLICE);
	pthread_t flusher;

	by_pointer((uintptr_t)buf);
	nic.dereg_us = 200000;
	assert_int_equal(pthread_create(&flusher, NULL, be_refused, buf), 0);
	while (!nic.deregs_begun)
		sched_yield();
	tear_down(state);
	assert_int_equal(pthread_join(flusher, NULL), 0);
	unmap_fenced(buf, SLICE);
}

/* Its refusals make the adapter flush every domain, while the other threads end theirs. */
static void *use_domains(void *buf)
{
	struct standin own = { .attr = { .max_mr = 1000, .max_mr_size = SIZE_MAX } };
	struct standin full = { .attr.max_mr_size = SIZE_MAX };
	struct ibv_pd *refusing = ibv_alloc_pd(&full.context);
	uintptr_t failures = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct ibv_pd *const pds[] = { pd, ibv_alloc_pd(&own.context) };

		for (size_t i = 0; i < 8; i++) {
			struct ibv_mr *mr = ibv_reg_mr(pds[i % 2], buf, SLICE, RIGHTS);

			failures += !mr || mr->context != pds[i % 2]->context || ibv_dereg_mr(mr);
		}
		failures += ibv_reg_mr(refusing, buf, SLICE, IBV_ACCESS_MW_BIND) || errno != ENOMEM;
		failures += ibv_dealloc_pd(pds[1]) || own.live;
	}
	return (void *)(failures + (uintptr_t)ibv_dealloc_pd(refusing));
}

static void threads_come_and_go_with_their_domains(void **state)
{
	char *buf = map_fenced(SLICE);
	pthread_t threads[THREADS];

	(void)state;
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, use_domains, buf), 0);
	for (size_t i = 0; i < THREADS; i++) {
		void *failures;

		assert_int_equal(pthread_join(threads[i], &failures), 0);
		assert_null(failures);
	}
	assert_int_equal(by_pointer((uintptr_t)buf), by_pointer((uintptr_t)buf));
	unmap_fenced(buf, SLICE);
}

#define ON_A_NIC(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_A_NIC(gpu_memory_is_kept_until_it_is_freed),
		ON_A_NIC(a_dmabuf_at_no_devices_address_is_not_kept),
		ON_A_NIC(a_pass_through_gets_the_room_of_idle_regions),
		ON_A_NIC(domains_past_the_limit_still_work),
		ON_A_NIC(many_domains_take_few_threads),
		cmocka_unit_test_setup(a_domain_ends_after_the_deregs_of_other_threads, set_up),
		ON_A_NIC(threads_come_and_go_with_their_domains),
	};

	/* The adapter has every other symbol that this needs, so this one keeps the stand-in
	 * linked. */
	standin_fork_status = IBV_FORK_UNNEEDED;
	gpus_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
