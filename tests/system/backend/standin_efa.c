/* SPDX-License-Identifier: BSD-2-Clause */
#include "standin.h"

#include <infiniband/efadv.h>

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t inlen)
{
	const struct standin *device = standin_of(context);

	if (!device->efa)
		return EOPNOTSUPP;
	if (inlen < sizeof(*attr))
		return EINVAL;
	if (device->efa_query_error)
		return device->efa_query_error;
	*attr = (struct efadv_device_attr){ .device_caps = device->efa_caps };
	return 0;
}
