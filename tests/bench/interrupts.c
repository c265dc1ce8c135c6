/* SPDX-License-Identifier: BSD-2-Clause */
#include "interrupts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The heading names only the CPUs that are online. Returns -1 if this one is absent. */
static int column_of(const char *heading, int cpu)
{
	for (int column = 0; (heading = strstr(heading, "CPU")); column++) {
		heading += strlen("CPU");
		if (strtol(heading, NULL, 10) == cpu)
			return column;
	}
	return -1;
}

static int64_t cell(char *row, int column)
{
	char *at = strchr(row, ':') + 1;
	int64_t value = 0;

	for (int i = 0; i <= column; i++)
		value = strtoll(at, &at, 10);
	return value;
}

bool count_interruptions(int cpu, int64_t *count)
{
	FILE *file = fopen("/proc/interrupts", "r");
	bool found = false;
	char *line = NULL;
	size_t size = 0;
	int column;

	if (!file)
		return false;
	*count = 0;
	column = getline(&line, &size, file) > 0 ? column_of(line, cpu) : -1;
	while (column >= 0 && getline(&line, &size, file) > 0) {
		if (strstr(line, "Function call interrupts")) {
			*count += cell(line, column);
			found = true;
		} else if (strstr(line, "TLB shootdowns")) {
			/* x86 counts these in both rows. */
			*count -= cell(line, column);
		}
	}
	free(line);
	fclose(file);
	return found;
}
