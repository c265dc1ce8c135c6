/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes the place of this folder's other files in a build that leaves them out. */
#include <errno.h>

#include "base/text.h"
#include "monitor/reloc/reloc.h"
#include "monitor/reloc/reloc_stacks.h"

int rgc_reloc_start(char *why, size_t size)
{
	rgc_append(why, size,
		   RGC_WITH_RELOC ? "not written for this processor"
				  : "left out of this build by -Dreloc=false");
	return -ENOTSUP;
}

void rgc_reloc_stop(void)
{
}

bool rgc_reloc_is_intact(void)
{
	return false;
}

bool rgc_stacks_exclude_own(void)
{
	return false;
}
