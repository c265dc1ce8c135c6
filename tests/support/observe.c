/* SPDX-License-Identifier: BSD-2-Clause */
#include "observe.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <regcache/monitor.h>

#include "scenario.h"

static char messages[64][1024];
static size_t message_count;

void record_log(void *arg, int level, const char *message)
{
	(void)arg;
	if (level <= REGCACHE_LOG_WARN)
		snprintf(messages[message_count++ % COUNT(messages)], sizeof(messages[0]), "%s",
			 message);
}

unsigned times_logged(const char *text)
{
	unsigned times = 0;

	for (size_t i = 0; i < message_count && i < COUNT(messages); i++)
		times += strcasestr(messages[i], text) != NULL;
	return times;
}

size_t count_vmas(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t lines = 0;

	assert_non_null(maps);
	for (int c; (c = getc_unlocked(maps)) != EOF;)
		lines += c == '\n';
	fclose(maps);
	return lines;
}

long process_status(const char *field)
{
	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	char text[8192] = "";
	const char *at;

	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	at = strstr(text, field);
	assert_non_null(at);
	return at ? strtol(at + strlen(field) + 1, NULL, 10) : 0;
}

uint32_t live_mechanisms(struct regcache *cache)
{
	struct regcache_monitor_info info = { .size = sizeof(info) };

	assert_int_equal(regcache_monitor_query(regcache_monitor_of(cache), &info), 0);
	return info.live;
}

bool key_is_valid(struct regcache *cache, const struct regcache_region *region)
{
	const struct regcache_region *found = NULL;
	int err;

	while ((err = regcache_get_key(cache, region->rkey, region->iova, 1, 0, &found)) == -EAGAIN)
		sched_yield();
	assert_true(!err || err == -ENOENT);
	regcache_put(cache, found);
	return found == region;
}

bool is_cached(struct regcache *cache, const void *addr, size_t len)
{
	struct regcache_request req = {
		.size = sizeof(req), .addr = (uintptr_t)addr, .len = len, .flags = REGCACHE_GET_FIND
	};
	const struct regcache_region *region;

	if (regcache_get_ex(cache, &req, &region))
		return false;
	regcache_put(cache, region);
	return true;
}

bool in_force(struct regcache *cache, uint64_t fallback)
{
	return stats_of(cache).fallbacks & fallback;
}

void await_end_of(struct regcache *cache, uint64_t fallback)
{
	double start = seconds_now();

	while (in_force(cache, fallback)) {
		assert_true(seconds_now() < start + 30);
		usleep(1000);
	}
}

size_t count_vmas_with(const char *flag)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	size_t count = 0;
	char line[512];

	assert_non_null(smaps);
	while (fgets(line, sizeof(line), smaps))
		count += strncmp(line, "VmFlags:", 8) == 0 && strstr(line, flag);
	fclose(smaps);
	return count;
}
