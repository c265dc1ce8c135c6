/* SPDX-License-Identifier: BSD-2-Clause */
/* The input is a configuration and a sequence of operations, on which cache and model must agree.
 */
#include "../unit/core/cache_model.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct model_result result = cache_model_run(data, size);

	if (result.disagreement)
		fail(result.disagreement);
	return 0;
}
