/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/system/system.h"

#include <errno.h>

#include "base/parse.h"
#include "base/text.h"
#include "monitor/hooks/hooks.h"
#include "monitor/kdreg2/kdreg2.h"
#include "monitor/reloc/reloc_stacks.h"
#include "monitor/system/mechanisms.h"
#include "monitor/track/gate.h"
#include "monitor/track/report.h"
#include "monitor/track/watchset.h"
#include "monitor/uffd/uffd.h"
#include "monitor/watch/budget.h"
#include "monitor/watch/watch.h"

#define HOOKS REGCACHE_MECHANISM_HOOKS
#define UFFD REGCACHE_MECHANISM_UFFD
#define PROBE REGCACHE_MECHANISM_PROBE
#define RELOC REGCACHE_MECHANISM_RELOC
#define KDREG2 REGCACHE_MECHANISM_KDREG2
#define AUTO_GATES (~(uint32_t)RGC_GATE_ALWAYS)
#define OR_TRUST "update to Linux 5.19, or take the risk with " RGC_TRUST_PINS "=1"

struct mode {
	uint32_t wanted;
	bool all_or_nothing;
	bool may_be_idle; /* it opens even if it can keep nothing */
	uint32_t gate_mask;
};

static const struct mode modes[] = {
	[RGC_SYSTEM_AUTO] = { .wanted = HOOKS | UFFD,
			      .may_be_idle = true,
			      .gate_mask = AUTO_GATES },
	[RGC_SYSTEM_STRICT] = { .wanted = HOOKS | UFFD | PROBE,
				.all_or_nothing = true,
				.may_be_idle = true,
				.gate_mask = RGC_GATE_ALWAYS },
	[RGC_SYSTEM_UFFD] = { .wanted = UFFD | PROBE, .gate_mask = RGC_GATE_ALWAYS },
	[RGC_SYSTEM_HOOKS] = { .wanted = HOOKS, .gate_mask = RGC_GATE_ALWAYS },
	[RGC_SYSTEM_RELOC] = { .wanted = RELOC, .gate_mask = RGC_GATE_ALWAYS },
	[RGC_SYSTEM_KDREG2] = { .wanted = HOOKS | KDREG2, .gate_mask = RGC_GATE_ALWAYS },
};

/* The mechanisms that are at work for the mode now. */
static uint32_t live_in(const struct mode *mode)
{
	uint32_t live = rgc_mechanisms_live() & mode->wanted;

	/* The module alone may report a change after it has returned. */
	if (mode->wanted & KDREG2 && live != mode->wanted)
		return 0;
	if (!(live & UFFD))
		return mode->all_or_nothing || !rgc_mechanisms_see_allocator() ? 0 : live;
	if (rgc_uffd_is_lost() || (mode->all_or_nothing && !(live & HOOKS)))
		return 0;
	return live & HOOKS ? live | (mode->wanted & PROBE) : live | PROBE;
}

/* NULL, or why these mechanisms cannot keep anything. */
static const char *obstacle_to(const struct regcache_monitor *monitor, uint32_t live)
{
	if (RGC_UNLIKELY(rgc_suspended))
		return "The library is suspended until regcache_resume()";
	if (!rgc_has_quirk(REGCACHE_QUIRK_MPROTECT) || monitor->trusts_pins)
		return NULL;
	if (rgc_has_quirk(REGCACHE_QUIRK_SWAP))
		return "Swap can take a pinned page from its mapping on this kernel; run `swapoff -a`, " OR_TRUST;
	if (rgc_has_quirk(REGCACHE_QUIRK_NUMA))
		return "NUMA balancing can take a pinned page from its mapping on this kernel; run `sysctl kernel.numa_balancing=0`, " OR_TRUST;
	if (!(live & RGC_PATCHING))
		return "This kernel copies a pinned page after mprotect(), which userfaultfd does not report; use the hooks too, " OR_TRUST;
	return NULL;
}

/* Asking about the range itself also catches a SysV segment that came or went with no event. */
static bool probe_range(struct rgc_range range)
{
	/* Another userfaultfd's range must not be touched. */
	return rgc_watchset_was_registered(range) ? rgc_watch_verify(range) : rgc_uffd_probe() == 0;
}

/* The probe, then the handler, then the lookup: an event moves through them in that order. */
static bool system_admit(struct regcache_monitor *monitor, struct rgc_range range)
{
	const struct mode *mode = &modes[monitor->mode];
	uint32_t gate = rgc_gate, live;
	bool settled = true;

	rgc_mechanisms_recover();
	live = live_in(mode);
	if (gate & RGC_GATE_PATCHES)
		rgc_gate &= ~(uint32_t)RGC_GATE_PATCHES;
	if (gate & mode->gate_mask & RGC_GATE_CODE)
		rgc_mechanisms_review_code();
	if (gate & RGC_GATE_PATCHES || rgc_rests_on_patches(live) ||
	    (live & HOOKS && live & PROBE)) {
		rgc_mechanisms_check_patches();
		live = live_in(mode);
	}
	if (!(live & UFFD))
		return true;
	if (live & PROBE)
		settled = probe_range(range);
	else if (gate & RGC_GATE_SUSPECT)
		settled = rgc_gate_review_suspicion(rgc_uffd_probe);
	rgc_uffd_wait();
	return settled;
}

static enum rgc_watch_result system_watch(struct regcache_monitor *monitor, struct rgc_watch *watch)
{
	const struct mode *mode = &modes[monitor->mode];
	uint32_t live = live_in(mode);
	struct rgc_coverage coverage;
	enum rgc_watch_result result;

	/* Hits do not check, and a write to /proc/self/mem changes code with no hooked call. */
	if (mode->gate_mask & RGC_GATE_CODE && rgc_rests_on_patches(live)) {
		rgc_mechanisms_check_patches();
		live = live_in(mode);
	}
	if (!live || obstacle_to(monitor, live))
		return RGC_UNWATCHED_NO_MONITOR;
	coverage = (struct rgc_coverage){
		.uffd = live & UFFD,
		.calls = live & RGC_PATCHING,
		.brk = live & RELOC || (live & HOOKS && rgc_hooks_see_brk()),
		.probes = live & PROBE,
	};
	watch->needs_write = rgc_has_quirk(REGCACHE_QUIRK_READ_ONLY);
	/* libc gives free pages back unseen, so reloc needs a live block in every page. */
	if (RGC_WITH_RELOC && live & RELOC && (watch->padded || !rgc_stacks_exclude_own()))
		return RGC_UNWATCHED_REFUSED;
	result = rgc_watch(coverage, watch);
	if (RGC_UNLIKELY(live & KDREG2) && result == RGC_WATCHED && !watch->no_token)
		return rgc_kdreg2_watch(watch);
	return result;
}

/* The host saw what we did not, so the range may no longer be watched either. */
static void system_notify(struct regcache_monitor *monitor, struct rgc_range range)
{
	(void)monitor;
	rgc_report(range, RGC_CHANGE_DISCARD);
	rgc_report(range, RGC_CHANGE_MAYBE);
}

static uint32_t system_fallbacks(struct regcache_monitor *monitor)
{
	const struct mode *mode = &modes[monitor->mode];
	uint32_t live = live_in(mode), lost = rgc_mechanisms_lost() & mode->wanted;

	return (live & UFFD && rgc_watchset_has_discards() ? REGCACHE_FALLBACK_DISCARD : 0u) |
	       (rgc_marks_any_interruptible() ? REGCACHE_FALLBACK_CALL : 0u) |
	       (live == (HOOKS | UFFD) && rgc_gate & RGC_GATE_SUSPECT ? REGCACHE_FALLBACK_PROBE
								      : 0u) |
	       (live & UFFD && rgc_budget_is_spent() ? REGCACHE_FALLBACK_VMAS : 0u) |
	       (lost & RGC_DESCRIPTORS ? REGCACHE_FALLBACK_DESCRIPTOR : 0u) |
	       (lost & RGC_PATCHING ? REGCACHE_FALLBACK_PATCHES : 0u) |
	       (rgc_gate & mode->gate_mask & RGC_GATE_WRITABLE ? REGCACHE_FALLBACK_WRITABLE : 0u);
}

static void system_query(struct regcache_monitor *monitor, struct regcache_monitor_info *info)
{
	const struct mode *mode = &modes[monitor->mode];
	const char *obstacle;
	uint32_t running;

	rgc_mechanisms_recover();
	rgc_mechanisms_check_patches();
	running = rgc_mechanisms_live() & mode->wanted;
	info->live = live_in(mode);
	info->quirks = rgc_quirks;
	obstacle = info->live ? obstacle_to(monitor, info->live) : NULL;
	if (obstacle)
		info->live = 0;
	info->missing = mode->wanted & ~info->live;
	rgc_mechanisms_explain(mode->wanted & ~running, info->reason, sizeof(info->reason));
	if (running && !(running & UFFD) && !rgc_mechanisms_see_allocator())
		obstacle = "A sanitizer, valgrind or a second libc unmaps memory where only "
			   "userfaultfd can see it";
	if (obstacle)
		rgc_append(info->reason, sizeof(info->reason), "%s%s", info->reason[0] ? ". " : "",
			   obstacle);
}

static void system_close(struct regcache_monitor *monitor)
{
	rgc_mechanisms_release(modes[monitor->mode].wanted);
}

static const struct rgc_monitor_class system_class = {
	.reinit_after_fork = rgc_mechanisms_reinit_after_fork,
	.admit = system_admit,
	.watch = system_watch,
	.is_changing = rgc_marks_still_overlap,
	.fallbacks = system_fallbacks,
	.notify = system_notify,
	.query = system_query,
	.close = system_close,
};

int rgc_system_open(struct regcache_monitor *monitor, int which)
{
	const struct mode *mode = &modes[which];
	const char *trust = rgc_getenv(RGC_TRUST_PINS);
	int err = trust ? rgc_parse_switch(trust, &monitor->trusts_pins) : 0;

	if (!err)
		err = rgc_mechanisms_acquire(mode->wanted);
	if (err)
		return err;
	monitor->class = &system_class;
	monitor->mode = which;
	monitor->subscribers = &rgc_system_subscribers;
	monitor->gate_mask = mode->gate_mask;
	if (mode->wanted & KDREG2) {
		monitor->ops.valid = rgc_kdreg2_valid;
		monitor->ops.unwatch = rgc_kdreg2_unwatch;
		monitor->only_doubts = true;
	}
	/* While suspended, no descriptor can be tried. */
	return mode->may_be_idle || live_in(mode) ||
			       (rgc_suspended && mode->wanted & RGC_DESCRIPTORS)
		       ? 0
		       : -ENOTSUP;
}
