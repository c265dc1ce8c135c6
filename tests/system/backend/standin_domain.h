/* SPDX-License-Identifier: BSD-2-Clause */
/* A libfabric domain that registers with the stand-in NIC, as the verbs and efa providers do. */
#ifndef STANDIN_DOMAIN_H
#define STANDIN_DOMAIN_H

#include <rdma/fi_domain.h>

#include <regcache/fabric.h>

#include "standin.h"

/* There is one such domain. A region's desc is its struct ibv_mr. */
void standin_domain_backend(struct standin *nic, const char *provider, uint32_t api_version,
			    uint64_t flags, struct regcache_backend *backend);

#endif
