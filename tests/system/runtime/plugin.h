/* SPDX-License-Identifier: BSD-2-Clause */
/* A plugin that brings regcache into a host which knows nothing of it. */
#ifndef PLUGIN_H
#define PLUGIN_H

#include <regcache.h>

/* The plugin's only symbol, `plugin`. */
struct plugin {
	__typeof__(regcache_open) *open;
	__typeof__(regcache_close) *close;
	__typeof__(regcache_get) *get;
	__typeof__(regcache_put) *put;
	__typeof__(regcache_read_stats) *read_stats;
};

#endif
