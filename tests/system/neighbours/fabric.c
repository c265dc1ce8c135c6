/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric's memhooks monitor, which shows only in the keys that its verbs provider hands out. */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>

#include "neighbour.h"

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static uint64_t watched_key;

static bool find_verbs(void)
{
	struct fi_info *hints;
	int err;

	setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
	setenv("FI_PROVIDER", "verbs", 1);
	hints = fi_allocinfo();
	if (!hints)
		return false;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	err = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	fi_freeinfo(hints);
	return !err;
}

static bool start(void)
{
	return (info || find_verbs()) && fi_fabric(info->fabric_attr, &fabric, NULL) == 0 &&
	       fi_domain(fabric, info, &domain, NULL) == 0;
}

static void stop(void)
{
	fi_close(&domain->fid);
	fi_close(&fabric->fid);
}

static uint64_t key_of(void *buf, size_t len)
{
	struct fid_mr *mr;
	uint64_t key;

	if (fi_mr_reg(domain, buf, len, FI_SEND | FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL))
		return FI_KEY_NOTAVAIL;
	key = fi_mr_key(mr);
	fi_close(&mr->fid);
	return key;
}

static bool watch(void *buf, size_t len)
{
	watched_key = key_of(buf, len);
	return watched_key != FI_KEY_NOTAVAIL && key_of(buf, len) == watched_key;
}

static bool noticed(void *buf, size_t len)
{
	return key_of(buf, len) != watched_key;
}

const struct neighbour neighbour = { start, stop, true, watch, noticed };
