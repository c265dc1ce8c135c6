/* SPDX-License-Identifier: BSD-2-Clause */
/* Open MPI's memory hooks. Declared here, since version 5 does not install these headers. */
#include "neighbour.h"

struct framework;
typedef void release_callback(void *buf, size_t len, void *arg, bool from_alloc);

extern struct framework opal_memory_base_framework;
int opal_init(int *argc, char ***argv);
int opal_finalize(void);
int mca_base_framework_open(struct framework *framework, int flags);
int mca_base_framework_close(struct framework *framework);
int opal_mem_hooks_register_release(release_callback *callback, void *arg);
int opal_mem_hooks_unregister_release(release_callback *callback);

static void on_release(void *buf, size_t len, void *arg, bool from_alloc)
{
	(void)arg;
	(void)from_alloc;
	heard_of(buf, len);
}

static bool start(void)
{
	return opal_init(NULL, NULL) == 0 &&
	       mca_base_framework_open(&opal_memory_base_framework, 0) == 0 &&
	       opal_mem_hooks_register_release(on_release, NULL) == 0;
}

static void stop(void)
{
	opal_mem_hooks_unregister_release(on_release);
	mca_base_framework_close(&opal_memory_base_framework);
	opal_finalize();
}

const struct neighbour neighbour = { start, stop, false, await_news, had_news };
