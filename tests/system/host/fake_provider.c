// SPDX-License-Identifier: BSD-2-Clause
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/providers/fi_prov.h>

#include "fake_provider.h"

struct fake fake;
const char *fake_name = "fake";
static struct fi_provider *hook;

struct fake_mr {
	struct fid_mr mr;
	uint64_t base;
	size_t in_bar;
	char *map; /* of its whole dmabuf, which that keeps alive; or NULL */
	size_t map_len;
	struct fi_mr_dmabuf dmabuf;
};

static int mr_close(struct fid *fid)
{
	struct fake_mr *mr = (struct fake_mr *)fid;

	if (mr->map)
		munmap(mr->map, mr->map_len);
	fake.bar_used -= mr->in_bar;
	fake.live--;
	free(mr);
	return 0;
}

const void *fake_reach(struct fid_mr *theirs, uint64_t addr, size_t len)
{
	const struct fake_mr *mr = fi_mr_desc(theirs);
	const uint64_t offset = addr - (uintptr_t)mr->dmabuf.base_addr;

	assert_non_null(mr->map);
	assert_in_range(offset, mr->dmabuf.offset, mr->dmabuf.offset + mr->dmabuf.len - len);
	return mr->map + offset;
}

static int map_dmabuf(struct fake_mr *mr)
{
	const off_t size = lseek(fake.dmabuf.fd, 0, SEEK_END);

	if (size < 0)
		return -FI_EBADF;
	if (fake.dmabuf.offset > (uint64_t)size || fake.dmabuf.len > size - fake.dmabuf.offset)
		return -FI_EINVAL;
	mr->dmabuf = fake.dmabuf;
	mr->map_len = (size_t)size;
	mr->map = mmap(NULL, mr->map_len, PROT_READ, MAP_SHARED, fake.dmabuf.fd, 0);
	assert_ptr_not_equal(mr->map, MAP_FAILED);
	return 0;
}

static int mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	(void)other;
	(void)flags;
	assert_ptr_equal(fid->ops->close, mr_close);
	return fake.grants_binding ? 0 : -FI_ENOSYS;
}

static int mr_control(struct fid *fid, int command, void *arg)
{
	assert_ptr_equal(fid->ops->close, mr_close);
	if (command == FI_GET_RAW_MR)
		*((struct fi_mr_raw_attr *)arg)->base_addr = ((struct fake_mr *)fid)->base;
	return 0;
}

static int domain_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			  struct fid_mr **out)
{
	static struct fi_ops ops = { .close = mr_close, .bind = mr_bind, .control = mr_control };
	bool has_tail = fake.fabric.api_version >= FI_VERSION(2, 0);
	bool is_dmabuf = has_tail && flags & FI_MR_DMABUF;
	struct fake_mr *mr;
	size_t in_bar;
	int ret;

	assert_ptr_equal(fid, &fake.domain);
	memcpy(&fake.asked, attr, has_tail ? sizeof(fake.asked) : sizeof(fake.asked.known));
	fake.iov = attr->iov_count ? *attr->mr_iov : (struct iovec){ 0 };
	if (is_dmabuf)
		fake.dmabuf = *(const struct fi_mr_dmabuf *)attr->mr_iov;
	in_bar = is_dmabuf ? fake.dmabuf.len : attr->iface ? fake.iov.iov_len : 0;
	fake.flags = flags;
	if (fake.error)
		return fake.error;
	if (attr->access & fake.refused)
		return -FI_EOPNOTSUPP;
	if (flags & FAKE_BAD_FLAG)
		return -FI_EINVAL;
	if (fake.limit && fake.live == fake.limit)
		return fake.when_full ? fake.when_full : -FI_ENOMEM;
	if (fake.bar && fake.bar_used + in_bar > fake.bar)
		return -EFAULT;

	mr = calloc(1, sizeof(*mr));
	assert_non_null(mr);
	ret = is_dmabuf ? map_dmabuf(mr) : 0;
	if (ret) {
		free(mr);
		return ret;
	}
	mr->in_bar = in_bar;
	fake.bar_used += in_bar;
	mr->mr.fid.ops = &ops;
	mr->mr.mem_desc = mr;
	mr->mr.key = (uint64_t)++fake.regs;
	mr->base = (uintptr_t)fake.iov.iov_base;
	fake.live++;
	*out = fake.mr = &mr->mr;
	return 0;
}

static int domain_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
		       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
		       void *context)
{
	const union attr2 all = { .attr = {
					  .mr_iov = iov,
					  .iov_count = count,
					  .access = access,
					  .offset = offset,
					  .requested_key = key,
					  .context = context,
				  } };

	return domain_regattr(fid, &all.attr, flags, mr);
}

static int domain_reg(struct fid *fid, const void *buf, size_t len, uint64_t access,
		      uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
		      void *context)
{
	const struct iovec iov = { (void *)buf, len };

	return domain_regv(fid, &iov, 1, access, offset, key, flags, mr, context);
}

static int domain_close(struct fid *fid)
{
	assert_ptr_equal(fid, &fake.domain);
	if (fake.own)
		assert_int_equal(fi_close(&fake.own->fid), 0);
	fake.own = NULL;
	if (fake.opens == 1 && fake.live && !fake.closes_anyway)
		return -FI_EBUSY;
	fake.opens--;
	return 0;
}

static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	(void)other;
	(void)flags;
	assert_ptr_equal(fid, &fake.domain);
	return 0;
}

static int fabric_domain(struct fid_fabric *fabric, struct fi_info *info,
			 struct fid_domain **domain, void *context)
{
	(void)info;
	(void)context;
	assert_ptr_equal(fabric, &fake.fabric);
	fake.opens++;
	*domain = &fake.domain;
	return 0;
}

static int fabric_close(struct fid *fid)
{
	assert_ptr_equal(fid, &fake.fabric);
	return fake.opens ? -FI_EBUSY : 0;
}

static struct fi_ops fabric_fid_ops = { .size = sizeof(struct fi_ops), .close = fabric_close };
static struct fi_ops_fabric fabric_ops = { .size = sizeof(fabric_ops), .domain = fabric_domain };
static struct fi_ops domain_fid_ops = { sizeof(struct fi_ops), .close = domain_close,
					.bind = domain_bind };
static struct fi_ops_mr mr_ops = { sizeof(mr_ops), domain_reg, domain_regv, domain_regattr };

void fake_load_hook(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	struct fi_provider *(*entry)(void);

	assert_non_null(library);
	*(void **)&entry = dlsym(library, "fi_prov_ini");
	assert_non_null(entry);
	hook = entry();
}

static struct fid_domain *open_domain(int mr_mode, uint64_t caps)
{
	struct fi_domain_attr attr = { .name = "nic 0", .mr_mode = mr_mode };
	struct fi_info info = { .caps = caps, .domain_attr = &attr };
	struct fid_domain *domain = NULL;

	assert_int_equal(fi_domain(&fake.fabric, &info, &domain, NULL), 0);
	return domain;
}

struct fid_domain *fake_open(uint32_t api_version, int mr_mode, uint64_t caps)
{
	static struct fi_provider provider;
	struct fi_fabric_attr attr = { .fabric = &fake.fabric };
	struct fid_fabric *fabric;

	provider.name = fake_name;
	fake = (struct fake){
		.fabric = { .fid.ops = &fabric_fid_ops, .ops = &fabric_ops, api_version },
		.domain = { .fid.ops = &domain_fid_ops, .mr = &mr_ops },
	};
	assert_int_equal(hook->fabric(&attr, &fabric, &provider), 0);
	assert_ptr_equal(fabric, &fake.fabric);
	return open_domain(mr_mode, caps);
}

struct fid_domain *fake_open_again(int mr_mode)
{
	return open_domain(mr_mode, 0);
}

const char *fake_close(void)
{
	static char text[4096];
	int saved = dup(STDERR_FILENO), file = memfd_create("stderr", 0), ret;
	ssize_t len;

	assert_true(saved >= 0 && file >= 0);
	assert_int_equal(fi_close(&fake.fabric.fid), -FI_EBUSY);
	dup2(file, STDERR_FILENO);
	ret = fi_close(&fake.domain.fid);
	dup2(saved, STDERR_FILENO);
	len = pread(file, text, sizeof(text) - 1, 0);
	close(saved);
	close(file);
	assert_true(len >= 0);
	text[len] = '\0';

	assert_int_equal(ret, 0);
	assert_int_equal(fi_close(&fake.fabric.fid), 0);
	assert_true(fake.fabric.ops == &fabric_ops && fake.fabric.fid.ops == &fabric_fid_ops);
	assert_true(fake.domain.mr == &mr_ops && fake.domain.fid.ops == &domain_fid_ops);
	return text;
}
