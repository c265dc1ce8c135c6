/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cache with the CUDA monitor, on whichever libcuda.so.1 the loader finds: the stand-in, or a
 * real driver. The backend gives each registration a new key, so an old key is a stale hit.
 */
#pragma once

#include <errno.h>

#include <regcache/cuda.h>

#define STANDIN_CUDA_NO_PROTOTYPES
#include "standin/standin_cuda.h"
#include "support.h"

#define CHUNK (2 * MIB)
#define GPU0 REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 0)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/*
 * `cu.cuInit()`, and so on; NULL for what this driver lacks. Variables with the driver's own names
 * would take the place of its functions.
 */
extern struct driver_calls {
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CALL(name, symbol, parameters) int(*symbol) parameters;
#define CONTROL(type, name, parameters) type(*name) parameters;
	/* NOLINTEND(bugprone-macro-parentheses) */
	CU_CALLS(CALL)
	STANDIN_CUDA_CONTROLS(CONTROL)
#undef CALL
#undef CONTROL
} cu;

extern void *context; /* device 0's primary one */
extern struct counter counter;
extern _Atomic uint64_t awaited_key; /* its dereg() sets this to 0 */
extern struct regcache_monitor *monitor;
extern struct regcache *cache;

bool start_driver(void);
/* Skips the test on a real driver. */
void need_standin(void);
unsigned context_flags(void);

int set_up(void **state);
int tear_down(void **state);
/* Replaces the cache and the monitor. */
void reopen(uint32_t monitor_flags, uint32_t cache_flags, uint32_t backend_flags);

int get(rgc_cu_ptr ptr, size_t len, uint32_t memory, uint32_t flags,
	const struct regcache_region **region);
/* A get and a put. Returns the key, or 0 if the get failed. */
uint64_t key_in(uint32_t memory, rgc_cu_ptr ptr, size_t len, uint32_t flags);
uint64_t key_of(rgc_cu_ptr ptr, size_t len);
/* Also shows that the range is kept. */
uint64_t cached_key_of(rgc_cu_ptr ptr, size_t len);
void assert_unkept(rgc_cu_ptr ptr, size_t len);
/* The length of the region that a get gives. */
size_t registered_len(rgc_cu_ptr ptr, size_t len);
uint32_t memory_of(rgc_cu_ptr ptr);

rgc_cu_ptr allocate(size_t len);
void release(rgc_cu_ptr ptr);
void reallocate_in_place(rgc_cu_ptr ptr, size_t len);
rgc_cu_ptr allocate_async(size_t len);
void release_async(rgc_cu_ptr ptr);

unsigned long long create_chunk(int location_type, int location);
/* Maps the handle, and releases it. */
void map_handle(rgc_cu_ptr ptr, unsigned long long handle);
void map_chunk(rgc_cu_ptr ptr);
void replace_chunk(rgc_cu_ptr ptr);
rgc_cu_ptr reserve_chunks(size_t count);
/* A reservation that is mapped in full. */
rgc_cu_ptr map_chunks(size_t count);
void unmap_chunks(rgc_cu_ptr base, size_t count);

/* Each file's tests. They return how many failed. */
int test_hits(void);
int test_kinds(void);
int test_frees(void);
int test_memops(void);
int test_exports(void);
/* Prints what this driver does where the manual is silent. */
int report(void);
