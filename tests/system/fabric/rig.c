/* SPDX-License-Identifier: BSD-2-Clause */
#include "rig.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void rig_open(struct rig *rig, const char *provider, int mr_modes)
{
	struct link_name name;
	fi_addr_t unused;

	assert_int_equal(link_open(&rig->target, provider, mr_modes, NULL), 0);
	assert_int_equal(link_open(&rig->initiator, provider, mr_modes, NULL), 0);
	assert_int_equal(link_name(&rig->target, &name), 0);
	assert_int_equal(link_connect(&rig->initiator, &name, &rig->target_addr), 0);
	assert_int_equal(link_name(&rig->initiator, &name), 0);
	assert_int_equal(link_connect(&rig->target, &name, &unused), 0);
	rig->initiator.neighbour = &rig->target;
	rig->staging = map_fenced(RIG_MAX_LEN);
	rig->seed = 0;
}

void rig_close(struct rig *rig)
{
	assert_int_equal(link_close(&rig->initiator), 0);
	assert_int_equal(link_close(&rig->target), 0);
	unmap_fenced(rig->staging, RIG_MAX_LEN);
}

bool rig_reads(struct rig *rig, const void *buf, const struct link_window *window)
{
	assert_in_range(window->len, 1, RIG_MAX_LEN);
	memset(rig->staging, 0xee, window->len);
	assert_int_equal(link_read(&rig->initiator, rig->target_addr, rig->staging, window), 0);
	return memcmp(rig->staging, buf, window->len) == 0;
}

bool rig_reaches(struct rig *rig, void *buf, const struct link_window *window)
{
	job_fill(buf, window->len, ++rig->seed);
	if (!rig_reads(rig, buf, window))
		return false;
	job_fill(rig->staging, window->len, ++rig->seed);
	assert_int_equal(link_write(&rig->initiator, rig->target_addr, rig->staging, window), 0);
	return memcmp(rig->staging, buf, window->len) == 0;
}

static void by_map_fixed(char *buf, size_t len)
{
	job_map(buf, len);
}

static void by_munmap(char *buf, size_t len)
{
	assert_int_equal(munmap(buf, len), 0);
	job_map(buf, len);
}

static void by_munmap_of_last_page(char *buf, size_t len)
{
	by_munmap(buf + len - page_size(), page_size());
}

static void by_dontneed(char *buf, size_t len)
{
	assert_int_equal(madvise(buf, len, MADV_DONTNEED), 0);
}

static void by_syscall(char *buf, size_t len)
{
	assert_int_equal(syscall(SYS_madvise, buf, len, MADV_DONTNEED), 0);
}

static void by_mremap(char *buf, size_t len)
{
	assert_ptr_equal(mremap(job_map(NULL, len), len, len, MREMAP_MAYMOVE | MREMAP_FIXED, buf),
			 buf);
}

const struct page_change page_changes[] = {
	{ "MAP_FIXED", by_map_fixed },
	{ "munmap", by_munmap },
	{ "munmap of the last page", by_munmap_of_last_page },
	{ "MADV_DONTNEED", by_dontneed },
	{ "syscall(SYS_madvise)", by_syscall },
	{ "mremap", by_mremap },
};
const size_t page_change_count = COUNT(page_changes);
