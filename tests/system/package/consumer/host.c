/* SPDX-License-Identifier: BSD-2-Clause */
/* Knows nothing of regcache. Runs each plugin, unloads it, and goes on unmapping memory. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "expect.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *plugin = dlopen(argv[i], RTLD_LAZY | RTLD_GLOBAL), *page;
		int (*plugin_main)(void);

		EXPECT(plugin || !fprintf(stderr, "%s\n", dlerror()));
		*(void **)&plugin_main = dlsym(plugin, "plugin_main");
		EXPECT(plugin_main && plugin_main() == 0);
		EXPECT(!dlsym(RTLD_DEFAULT, "regcache_open"));
		EXPECT(dlclose(plugin) == 0);

		page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		EXPECT(page != MAP_FAILED && munmap(page, 1) == 0);
	}
	return 0;
}
