/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "os/syscall.h"
#include "runtime/thread.h"
#include "sync/lock.h"

void rgc_log(const struct rgc_log *log, int level, const char *format, ...)
{
	static const char *const labels[] = { "", "error", "warning", "info", "debug" };
	char message[768], line[sizeof(message) + 128] = "";
	va_list args;

	RGC_ASSERT_NO_LOCKS();
	if (level > log->level)
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	if (log->callback) {
		rgc_cancel_off();
		log->callback(log->arg, level, message);
		rgc_cancel_restore();
		return;
	}
	rgc_append(line, sizeof(line), "regcache: %s: %s%s%s\n", labels[level], log->name,
		   log->name[0] ? ": " : "", message);
	rgc_write_all(STDERR_FILENO, line, strlen(line));
}
