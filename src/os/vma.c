/* SPDX-License-Identifier: BSD-2-Clause */
#include "os/vma.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "os/memory.h"

#define SMAPS "/proc/self/smaps"
#define NAME_SIZE 128

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static enum rgc_backing backing_of(bool shared, uint64_t inode, const char *name)
{
	if (shared)
		return RGC_BACKING_SHARED;
	if (!strcmp(name, "[heap]"))
		return RGC_BACKING_HEAP;
	if (!strcmp(name, "/anon_hugepage (deleted)") || !strcmp(name, RGC_DEV_ZERO))
		return RGC_BACKING_ANONYMOUS;
	if (inode)
		return RGC_BACKING_FILE;
	if (!name[0] || starts_with(name, "[stack") || starts_with(name, "[anon:"))
		return RGC_BACKING_ANONYMOUS;
	return RGC_BACKING_SHARED;
}

static int ask_kernel(int fd, uintptr_t addr, struct rgc_vma *vma)
{
	char name[NAME_SIZE] = "";
	struct rgc_procmap_query query = {
		.size = sizeof(query),
		.query_flags = RGC_PROCMAP_QUERY_COVERING_OR_NEXT_VMA,
		.query_addr = addr,
		.vma_name_size = sizeof(name),
		.vma_name_addr = (uintptr_t)name,
	};
	long err = RGC_SYSCALL(SYS_ioctl, fd, RGC_PROCMAP_QUERY, &query);

	if (err == -ENAMETOOLONG || err == -E2BIG) {
		query.vma_name_addr = query.vma_name_size = 0;
		err = RGC_SYSCALL(SYS_ioctl, fd, RGC_PROCMAP_QUERY, &query);
	}
	if (err)
		return err < 0 ? (int)err : -ENOTTY;
	/* Some other file, now under this number, may accept any request. */
	if (query.vma_end <= addr)
		return -ENOTTY;
	*vma = (struct rgc_vma){
		.range = { query.vma_start, query.vma_end },
		.inode = query.inode,
		.page_size = query.vma_page_size,
		.backing = backing_of(query.vma_flags & RGC_PROCMAP_QUERY_VMA_SHARED, query.inode,
				      name),
		.prot = (int)(query.vma_flags & (PROT_READ | PROT_WRITE | PROT_EXEC)),
		.is_stack = !strcmp(name, "[stack]"),
	};
	return 0;
}

static bool next_line(struct rgc_vma_reader *lines)
{
	size_t used = 0;

	for (;;) {
		const char *from = lines->buffer + lines->at;
		const char *newline = memchr(from, '\n', lines->len - lines->at);
		size_t len = newline ? (size_t)(newline - from) : lines->len - lines->at;
		size_t fits = rgc_min(len, sizeof(lines->line) - 1 - used);
		long got;

		memcpy(lines->line + used, from, fits);
		used += fits;
		lines->line[used] = '\0';
		if (newline) {
			lines->at += len + 1;
			return true;
		}
		got = RGC_SYSCALL(SYS_pread64, lines->fd, lines->buffer, sizeof(lines->buffer),
				  lines->offset);
		if (got <= 0) {
			lines->err = (int)got;
			return false;
		}
		lines->at = 0;
		lines->len = (size_t)got;
		lines->offset += lines->len;
	}
}

static uint64_t take_number(const char **text, unsigned base)
{
	uint64_t value = 0;

	for (;; ++*text) {
		if (**text >= '0' && **text <= '9')
			value = value * base + (unsigned)(**text - '0');
		else if (base == 16 && **text >= 'a' && **text <= 'f')
			value = value * base + (unsigned)(**text - 'a' + 10);
		else
			return value;
	}
}

static const char *next_field(const char *text)
{
	while (*text && *text != ' ')
		text++;
	while (*text == ' ')
		text++;
	return text;
}

static void parse_file(const char *text, struct rgc_vma *vma)
{
	unsigned major;

	vma->offset = take_number(&text, 16);
	text = next_field(text);
	major = (unsigned)take_number(&text, 16);
	text += *text == ':';
	vma->device = makedev(major, (unsigned)take_number(&text, 16));
}

/* Parses "START-END PERMS OFFSET DEVICE INODE NAME". */
static bool parse_line(const char *text, struct rgc_vma *vma)
{
	const char *perms;

	vma->range.start = take_number(&text, 16);
	if (*text++ != '-')
		return false;
	vma->range.end = take_number(&text, 16);
	perms = next_field(text);
	if (strnlen(perms, 4) < 4)
		return false;
	if (perms[3] == 's')
		parse_file(next_field(perms), vma);
	text = next_field(next_field(next_field(perms)));
	vma->inode = take_number(&text, 10);
	text = next_field(text);
	vma->backing = backing_of(perms[3] == 's', vma->inode, text);
	vma->is_stack = !strcmp(text, "[stack]");
	vma->prot = (perms[0] == 'r' ? PROT_READ : 0) | (perms[1] == 'w' ? PROT_WRITE : 0) |
		    (perms[2] == 'x' ? PROT_EXEC : 0);
	return true;
}

/* Only smaps has page sizes, and it walks page tables, so it is read only where they may differ. */
static size_t read_page_size(uintptr_t start)
{
	struct rgc_vma_reader lines = { .fd = rgc_open_to_read(SMAPS) };
	struct rgc_vma vma = { 0 }, next;
	size_t size = rgc_page_size();

	if (lines.fd < 0)
		return size;
	while (vma.range.start <= start && next_line(&lines)) {
		const char *value = next_field(lines.line);

		if (parse_line(lines.line, &next))
			vma.range = next.range;
		else if (vma.range.start == start && starts_with(lines.line, "KernelPageSize:"))
			size = take_number(&value, 10) << 10;
	}
	RGC_SYSCALL(SYS_close, lines.fd);
	return size;
}

bool rgc_vma_read(struct rgc_vma_reader *reader, struct rgc_vma *vma)
{
	while (next_line(reader))
		if (parse_line(reader->line, vma))
			return true;
	return false;
}

int rgc_vma_walk_file(const char *path, bool (*visit)(void *arg, const struct rgc_vma *vma),
		      void *arg)
{
	struct rgc_vma_reader lines = { .fd = rgc_open_to_read(path) };
	struct rgc_vma vma = { 0 };

	if (lines.fd < 0)
		return lines.fd == -ENOENT ? -ENOSYS : (int)lines.fd;
	for (vma.lines_read = 1; rgc_vma_read(&lines, &vma) && !visit(arg, &vma);)
		vma.lines_read++;
	RGC_SYSCALL(SYS_close, lines.fd);
	return lines.err || vma.range.end ? lines.err : -ESRCH;
}

/* The process's file is empty once the main thread has exited; emulators know only that one. */
int rgc_vma_walk(bool (*visit)(void *arg, const struct rgc_vma *vma), void *arg)
{
	int err = rgc_vma_walk_file(RGC_MAPS, visit, arg);

	return err == -ESRCH ? rgc_vma_walk_file("/proc/thread-self/maps", visit, arg) : err;
}

struct vma_search {
	uintptr_t addr;
	size_t most_lines;
	struct rgc_vma found;
};

static bool reaches_past(void *arg, const struct rgc_vma *vma)
{
	struct vma_search *search = arg;

	search->found = *vma;
	return vma->range.end > search->addr || vma->lines_read == search->most_lines;
}

static int read_maps(uintptr_t addr, size_t most_lines, struct rgc_vma *vma)
{
	struct vma_search search = { .addr = addr, .most_lines = most_lines };
	int err = most_lines ? rgc_vma_walk(reaches_past, &search) : -E2BIG;

	if (err)
		return err;
	if (search.found.range.end <= addr)
		return search.found.lines_read == most_lines ? -E2BIG : -ENOENT;
	*vma = search.found;
	vma->page_size = rgc_page_size();
	if (vma->inode && !((vma->range.start | vma->range.end) % rgc_smallest_hugetlb_page()))
		vma->page_size = read_page_size(vma->range.start);
	return 0;
}

int rgc_vma_find_within(struct rgc_fd *maps, uintptr_t addr, size_t most_lines, struct rgc_vma *vma)
{
	struct rgc_fd once = { 0 };
	int err = -EBADF;

	if (!maps)
		maps = &once;
	if (maps->number)
		err = ask_kernel(maps->number, addr, vma);
	if (err && !rgc_fd_is_ours(maps)) {
		maps->number = 0;
		err = rgc_fd_adopt(maps, rgc_open_to_read(RGC_MAPS));
		if (!err)
			err = ask_kernel(maps->number, addr, vma);
		else if (err == -ENOENT)
			err = -ENOSYS;
	}
	rgc_fd_close(&once);
	return err && err != -ENOENT ? read_maps(addr, most_lines, vma) : err;
}

int rgc_vma_find(struct rgc_fd *maps, uintptr_t addr, struct rgc_vma *vma)
{
	return rgc_vma_find_within(maps, addr, SIZE_MAX, vma);
}
