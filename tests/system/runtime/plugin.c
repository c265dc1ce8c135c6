/* SPDX-License-Identifier: BSD-2-Clause */
#include "plugin.h"

const struct plugin plugin = { regcache_open, regcache_close, regcache_get, regcache_put,
			       regcache_read_stats };
