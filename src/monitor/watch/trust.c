/* SPDX-License-Identifier: BSD-2-Clause */
#include "monitor/watch/trust.h"

/* Bits are taken under the watch set's lock. A forked child inherits them, with their caches. */
static struct trust_state {
	_Atomic uint32_t taken;
} trusts;

static bool take_bit(struct rgc_trust *trust)
{
	uint32_t unused = RGC_SPAN_TRUSTED & ~trusts.taken, bit = unused & -unused;

	if (!bit)
		return false;
	trusts.taken |= bit;
	rgc_watchset_trust(RGC_EVERYTHING, bit, false); /* what a closed cache has left */
	trust->bit = bit;
	return true;
}

void rgc_trust_record(struct rgc_trust *trust, struct rgc_range range)
{
	struct rgc_span span;

	for (; range.start < range.end && rgc_watchset_find(range.start, &span) == RGC_FIND_FOUND;
	     range.start = span.range.end)
		if ((span.flags & RGC_SPAN_KIND) == RGC_SPAN_SHARED &&
		    (trust->bit || take_bit(trust)))
			rgc_watchset_trust(rgc_range_common(span.range, range), trust->bit, true);
}

void rgc_trust_release(const struct rgc_trust *trust)
{
	trusts.taken &= ~trust->bit;
}
