/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Prints what the driver does where its manual is silent, and the time of a hit. On the stand-in
 * the answers are only those that it was given. Nothing here asks what the manual calls undefined.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "rig.h"

static void say(const char *question, bool answer)
{
	printf("%s: %s\n", question, answer ? "yes" : "no");
}

/* 0 if the driver refuses. */
static unsigned long long attribute_of(rgc_cu_ptr ptr, int attribute)
{
	unsigned long long value = 0;

	return cu.cuPointerGetAttribute(&value, attribute, ptr) ? 0 : value;
}

static int set_sync_memops(rgc_cu_ptr ptr)
{
	const unsigned on = 1;

	return cu.cuPointerSetAttribute(&on, RGC_CU_SYNC_MEMOPS, ptr);
}

static size_t unused_bytes(void)
{
	size_t unused = 0, total;

	assert_int_equal(cu.cuMemGetInfo_v2(&unused, &total), 0);
	return unused;
}

static void report_on_mappings(void)
{
	const rgc_cu_ptr base = map_chunks(2);
	unsigned long long id = attribute_of(base, RGC_CU_BUFFER_ID), handle;
	const unsigned long long block_id = attribute_of(base, RGC_CU_BLOCK_ID);

	say("each mapping has a buffer id of its own",
	    id != attribute_of(base + CHUNK, RGC_CU_BUFFER_ID));
	replace_chunk(base);
	say("new memory at a mapping's address has a new buffer id",
	    id != attribute_of(base, RGC_CU_BUFFER_ID));
	say("and a new block id", block_id != attribute_of(base, RGC_CU_BLOCK_ID));

	id = attribute_of(base, RGC_CU_BUFFER_ID);
	assert_int_equal(cu.cuMemRetainAllocationHandle(&handle, (void *)(uintptr_t)base), 0);
	assert_int_equal(cu.cuMemUnmap(base, CHUNK), 0);
	map_handle(base, handle);
	say("the same handle mapped again has a new buffer id",
	    id != attribute_of(base, RGC_CU_BUFFER_ID));
	say("a context owns a mapping", attribute_of(base, RGC_CU_CONTEXT));
	printf("SYNC_MEMOPS on a mapping gives %d\n", set_sync_memops(base));
	unmap_chunks(base, 2);
}

static void report_on_pools(void)
{
	const rgc_cu_ptr ptr = allocate_async(CHUNK);
	const unsigned long long id = attribute_of(ptr, RGC_CU_BUFFER_ID);
	rgc_cu_ptr again;
	int fd;

	say("pool memory names its pool", attribute_of(ptr, RGC_CU_POOL));
	say("a context owns pool memory", attribute_of(ptr, RGC_CU_CONTEXT));
	printf("SYNC_MEMOPS on pool memory gives %d\n", set_sync_memops(ptr));
	if (cu.cuMemGetHandleForAddressRange) {
		int ret =
			cu.cuMemGetHandleForAddressRange(&fd, ptr, CHUNK, RGC_CU_HANDLE_DMABUF, 0);

		printf("exporting pool memory gives %d\n", ret);
		if (!ret)
			close(fd);
	}
	release_async(ptr);
	again = allocate_async(CHUNK);
	say("a pool reuses an address", again == ptr);
	say("with a new buffer id", attribute_of(again, RGC_CU_BUFFER_ID) != id);
	release_async(again);
}

static void report_on_host_memory(void)
{
	char *registered = map_fenced(CHUNK);
	unsigned long long id;
	void *pinned = NULL;

	assert_int_equal(cu.cuMemHostRegister_v2(registered, CHUNK, 0), 0);
	assert_int_equal(cu.cuMemHostAlloc(&pinned, CHUNK, 0), 0);
	printf("attributes of registered and allocated host memory:");
	for (int attribute = RGC_CU_CONTEXT; attribute <= RGC_CU_BLOCK_ID; attribute++) {
		/* That one is larger, and has a side effect. */
		if (attribute != TEST_CU_P2P_TOKENS)
			printf(" %d:%#llx,%#llx", attribute,
			       attribute_of((uintptr_t)registered, attribute),
			       attribute_of((uintptr_t)pinned, attribute));
	}
	putchar('\n');

	id = attribute_of((uintptr_t)registered, RGC_CU_BUFFER_ID);
	assert_ptr_equal(mmap(registered, CHUNK, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 registered);
	say("registered host memory's id outlives its pages",
	    id && attribute_of((uintptr_t)registered, RGC_CU_BUFFER_ID) == id);
	cu.cuMemHostUnregister(registered);
	assert_int_equal(cu.cuMemFreeHost(pinned), 0);
	unmap_fenced(registered, CHUNK);
}

static void report_on_exports(void)
{
	const size_t len = 256 * MIB;
	const rgc_cu_ptr ptr = allocate(len);
	size_t held;
	int fd;

	if (!cu.cuMemGetHandleForAddressRange ||
	    cu.cuMemGetHandleForAddressRange(&fd, ptr, len, RGC_CU_HANDLE_DMABUF, 0)) {
		puts("this device exports no dmabufs");
		release(ptr);
		return;
	}
	say("an export is close-on-exec", fcntl(fd, F_GETFD) & FD_CLOEXEC);
	release(ptr);
	held = unused_bytes();
	close(fd);
	say("an open dmabuf holds freed memory", unused_bytes() >= held + len / 2);
}

static void report_on_threads_without_a_context(void)
{
	const rgc_cu_ptr ptr = allocate(CHUNK), freed = allocate(CHUNK);
	unsigned long long id;

	release(freed);
	assert_int_equal(cu.cuCtxSetCurrent(NULL), 0);
	printf("with no context, asking about an allocation gives %d\n",
	       cu.cuPointerGetAttribute(&id, RGC_CU_BUFFER_ID, ptr));
	printf("and about a freed one, %d\n",
	       cu.cuPointerGetAttribute(&id, RGC_CU_BUFFER_ID, freed));
	assert_int_equal(cu.cuCtxSetCurrent(context), 0);
	release(ptr);
}

static void time_hit(const char *what, rgc_cu_ptr ptr, size_t len)
{
	const uint64_t key = key_of(ptr, len);
	const int hits = 10000;
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < hits; i++)
		assert_int_equal(key_in(GPU0, ptr + len / 2, 4 * KIB, 0), key);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("a 4 KiB hit in %s takes %ld ns\n", what,
	       ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / hits);
}

static void driver_is_described(void **state)
{
	rgc_cu_ptr ptr;
	int version = 0;

	(void)state;
	assert_int_equal(cu.cuDriverGetVersion(&version), 0);
	printf("driver %d%s\n", version, cu.standin_cuda_set ? ", the stand-in" : "");
	report_on_mappings();
	report_on_pools();
	report_on_host_memory();
	report_on_exports();
	report_on_threads_without_a_context();

	ptr = allocate(CHUNK);
	time_hit("an allocation", ptr, CHUNK);
	release(ptr);
	ptr = map_chunks(250);
	time_hit("250 mappings", ptr, 250 * CHUNK);
	unmap_chunks(ptr, 250);
}

int report(void)
{
	const struct CMUnitTest tests[] = { TEST(driver_is_described) };

	return cmocka_run_group_tests_name("report", tests, NULL, NULL);
}
