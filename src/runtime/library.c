/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/fork.h"
#include "runtime/loader.h"

static void read_loads(const struct dl_phdr_info *program, void *loads)
{
	/* musl counts from 0. */
	*(uint64_t *)loads = program->dlpi_adds + 1;
}

uint64_t rgc_library_count_loads(void)
{
	uint64_t loads = 0;

	rgc_loader_hold(read_loads, &loads);
	return loads;
}

bool rgc_library_is_loaded(struct rgc_library *library, uint64_t loads)
{
	if (library->loaded)
		return true;
	if ((loads && library->absent_at == loads) || rgc_fork_was_raw())
		return false;
	/* This waits for a load that is under way, so it sees all that `loads` counts. */
	if (dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD)) {
		library->loaded = true;
		return true;
	}
	dlerror(); /* The host must not find our failure there. */
	library->absent_at = loads;
	return false;
}

void *rgc_library_load(const char *name, const struct rgc_symbol *symbols, size_t count,
		       size_t size, void *_Atomic *table)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL), *none = NULL;
	char *functions = library ? calloc(1, size) : NULL;
	bool complete = functions;

	for (size_t i = 0; complete && i < count; i++) {
		void *function = dlsym(library, symbols[i].name);

		memcpy(functions + symbols[i].offset, &function, sizeof(function));
		complete = function || symbols[i].optional;
	}
	if (!complete || !atomic_compare_exchange_strong(table, &none, functions)) {
		free(functions);
		if (library)
			dlclose(library);
	}
	dlerror();
	return *table;
}
