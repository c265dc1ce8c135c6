/* SPDX-License-Identifier: BSD-2-Clause */
#include "standin_domain.h"

#include <stdlib.h>

#include "fi_dmabuf.h"
#include "support.h"

static struct standin *below;

static int mr_close(struct fid *fid)
{
	int err = ibv_dereg_mr(((struct fid_mr *)fid)->mem_desc);

	free(fid);
	return -err;
}

static struct ibv_mr *reg_below(const struct fi_mr_attr *attr, uint64_t flags)
{
	const struct fi_mr_dmabuf *dmabuf = (const void *)attr->mr_iov;
	const struct iovec *iov = attr->mr_iov;

	assert_int_equal(attr->iov_count, 1);
	if (!(flags & FI_MR_DMABUF))
		return ibv_reg_mr_iova2(&below->pd, iov->iov_base, iov->iov_len,
					(uintptr_t)iov->iov_base, 0);
	return ibv_reg_dmabuf_mr(&below->pd, dmabuf->offset, dmabuf->len,
				 (uintptr_t)dmabuf->base_addr + dmabuf->offset, dmabuf->fd, 0);
}

static int regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
		   struct fid_mr **out)
{
	static struct fi_ops ops = { .close = mr_close };
	struct ibv_mr *mr = reg_below(attr, flags);

	(void)fid;
	if (!mr)
		return -errno;
	*out = malloc(sizeof(**out));
	assert_non_null(*out);
	**out = (struct fid_mr){ .fid.ops = &ops, .mem_desc = mr, .key = mr->rkey };
	return 0;
}

void standin_domain_backend(struct standin *nic, const char *provider, uint32_t api_version,
			    uint64_t flags, struct regcache_backend *backend)
{
	static struct fi_ops_mr ops = { .size = sizeof(ops), .regattr = regattr };
	static struct fid_domain domain = { .fid.fclass = FI_CLASS_DOMAIN, .mr = &ops };
	const struct regcache_fabric_config config = { .size = sizeof(config), .flags = flags };
	const struct fi_info info = {
		.caps = FI_RMA | FI_HMEM,
		.domain_attr = &(struct fi_domain_attr){ .mr_mode = FI_MR_PROV_KEY |
								    FI_MR_VIRT_ADDR | FI_MR_HMEM },
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = (char *)provider,
							 .api_version = api_version },
	};

	below = nic;
	assert_int_equal(regcache_fabric_backend(&domain, &info, &config, backend), 0);
}
