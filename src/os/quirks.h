/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways in which an older kernel takes a pinned page from a mapping that stays as it is, and
 * one in which it crashes. docs/platforms.md gives the history of each.
 */
#pragma once

#include <regcache/monitor.h>

#include "base/base.h"

/* REGCACHE_QUIRK_*. Needs no lock. A forked child inherits it. */
extern RGC_HIDDEN _Atomic uint32_t rgc_quirks;

/* On a recent kernel this is one uname(). What cannot be tested counts as present. */
void rgc_quirks_learn(void);

/*
 * Before Linux 6.17, taking a file's VMA from a userfaultfd can hit a BUG_ON() if it then merges
 * with its neighbours. That cannot be tried, so there no such VMA may be registered.
 */
bool rgc_may_unregister_files(void);
/* An older kernel charges for growth before refusing it. Under strict overcommit others notice. */
bool rgc_vain_mremap_may_harm(void);

static inline bool rgc_has_quirk(uint32_t quirk)
{
	return RGC_UNLIKELY(rgc_quirks & quirk);
}
