/* SPDX-License-Identifier: BSD-2-Clause */
/* Has the stand-in for kdreg2 report late, and fire at the pins that would fire the module. */
#include "check/oracle.h"
#include "kdreg2/standin.h"

int __real_rgc_oracle_uring(unsigned slots, struct rgc_oracle **oracle);
int __wrap_rgc_oracle_uring(unsigned slots, struct rgc_oracle **oracle);

static int (*pin)(void *ctx, const struct regcache_request *req, struct regcache_region *region);

static int fire_and_pin(void *ctx, const struct regcache_request *req,
			struct regcache_region *region)
{
	kdreg2_before_pin((void *)region->addr, region->len);
	return pin(ctx, req, region);
}

int __wrap_rgc_oracle_uring(unsigned slots, struct rgc_oracle **oracle)
{
	int err = __real_rgc_oracle_uring(slots, oracle);

	if (err)
		return err;
	kdreg2_standin.delay = KDREG2_LATE_IF_HOOKED;
	pin = (*oracle)->backend.reg;
	(*oracle)->backend.reg = fire_and_pin;
	return 0;
}
