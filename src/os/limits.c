/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/limits.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/parse.h"
#include "base/text.h"
#include "os/memlock.h"
#include "os/syscall.h"

#define TEXT_SIZE 2048

static size_t read_number(const char *path, size_t otherwise)
{
	char text[32];

	if (rgc_read_text(path, text, sizeof(text)) == 0)
		rgc_parse_size(text, &otherwise);
	return otherwise;
}

/* The lowest limit of our group and its ancestors, in the hierarchy whose line has `label`. */
static size_t cgroup_limit(const char *groups, const char *label, const char *mount,
			   const char *file)
{
	const char *group = strstr(groups, label);
	size_t limit = SIZE_MAX;
	char path[TEXT_SIZE];

	if (!group)
		return limit;
	group += strlen(label);
	for (int len = (int)strcspn(group, "\n"); len >= 0; len--) {
		if (group[len] != '/' && group[len] != '\n')
			continue;
		path[0] = '\0';
		rgc_append(path, sizeof(path), "%s%.*s/%s", mount, len, group, file);
		limit = rgc_min(limit, read_number(path, SIZE_MAX));
	}
	return limit;
}

size_t rgc_share_of_ram(void)
{
	long online = sysconf(_SC_NPROCESSORS_ONLN);
	size_t ram = SIZE_MAX, allowed = 0;
	uint64_t cpus[128] = { 0 };
	struct sysinfo info;
	char groups[TEXT_SIZE];

	if (sysinfo(&info) == 0)
		ram = info.totalram * info.mem_unit;
	if (rgc_read_text("/proc/self/cgroup", groups, sizeof(groups)) == 0) {
		ram = rgc_min(ram, cgroup_limit(groups, "0::", "/sys/fs/cgroup", "memory.max"));
		ram = rgc_min(ram, cgroup_limit(groups, ":memory:", "/sys/fs/cgroup/memory",
						"memory.limit_in_bytes"));
	}
	RGC_SYSCALL(SYS_sched_getaffinity, getpid(), sizeof(cpus), cpus);
	for (size_t i = 0; i < RGC_COUNT(cpus); i++)
		allowed += (size_t)__builtin_popcountll(cpus[i]);
	if (!allowed || online <= 0 || allowed >= (size_t)online)
		return ram;
	return ram / (size_t)online * allowed;
}

size_t rgc_max_vmas(void)
{
	return read_number("/proc/sys/vm/max_map_count", 65530);
}

size_t rgc_memlock_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_MEMLOCK, &limit) ? SIZE_MAX : limit.rlim_cur;
}

bool rgc_exceeds_memlock(size_t len)
{
	return len > rgc_memlock_limit() && len > rgc_lockable();
}
