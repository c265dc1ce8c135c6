/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * At the last close of its descriptor the module unmaps the address where it put its table,
 * whatever is there by then. The host may make that close at any time, and hits read the table
 * with no lock. So the table is moved to an address that stays readable for good, and an
 * inaccessible mapping takes its place for the module to unmap.
 */
#include "monitor/kdreg2/device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "os/memory.h"
#include "os/syscall.h"

/*
 * Each watch leaves at most one event, and the module has room for as many events as watches. With
 * this many to spare between two drops it never overflows, which would fill the kernel's log.
 */
#define SPARE 1024u
#define CAPACITY (RGC_KDREG2_WATCHES + SPARE)
#define TABLE_BYTES (CAPACITY * sizeof(uint32_t))

/* Seldom reused by a host that has closed everything, and beyond what rgc_fd_isolate() copies. */
#define HIGH_NUMBER 64

#define TEST_COOKIE 0 /* no token is 0 */

/* How long the self-test waits for a late report. Each new attempt waits four times as long. */
#define FIRST_TEST_NS UINT64_C(2000000)
#define LAST_TEST_NS UINT64_C(512000000)

/* Guarded by the caller's lock. A forked child inherits it. */
static struct device_state {
	struct rgc_fd descriptor;
	const uint32_t *table; /* set once */
	uint32_t *issued;      /* by index: the generation of the last ticket */
	uintptr_t vacated;     /* where the table was, unless we have mapped that again */
	uint32_t since_drop;
} device;

uint32_t rgc_kdreg2_word(uint32_t index)
{
	return __atomic_load_n(&device.table[index], __ATOMIC_SEQ_CST);
}

static int call(unsigned long request, const void *arg)
{
	return (int)RGC_SYSCALL(SYS_ioctl, device.descriptor.number, request, arg);
}

static bool stands(const struct rgc_kdreg2_ticket *ticket)
{
	return ticket->index < CAPACITY &&
	       rgc_kdreg2_word((uint32_t)ticket->index) == ticket->generation;
}

/*
 * Every descriptor of the module looks the same to fstat(), and the host or another library may
 * have opened one under our number. Only ours changes our table.
 * -ESTALE: it has not, or else the watch has fired already.
 */
static int add(struct rgc_range range, struct rgc_kdreg2_ticket *ticket)
{
	struct rgc_kdreg2_watch watch = { range.start, rgc_range_len(range), *ticket };
	int err = call(RGC_KDREG2_WATCH, &watch);

	if (err)
		return err;
	*ticket = watch.ticket;
	device.since_drop++;
	if (!stands(ticket) || device.issued[ticket->index] == ticket->generation) {
		call(RGC_KDREG2_UNWATCH, ticket);
		return -ESTALE;
	}
	device.issued[ticket->index] = ticket->generation;
	if (device.since_drop >= SPARE / 2 && call(RGC_KDREG2_DROP_EVENTS, NULL) == 0)
		device.since_drop = 0;
	return 0;
}

/* Nothing fires a watch of address 0. A module that is short of room is taken for ours. */
static bool is_ours(void)
{
	struct rgc_kdreg2_ticket ticket = { .cookie = TEST_COOKIE };
	int err = rgc_fd_is_ours(&device.descriptor) ? add(rgc_range_of(0, 1), &ticket) : -EBADF;

	if (!err)
		call(RGC_KDREG2_UNWATCH, &ticket);
	return !err || err == -ENOMEM || err == -ENOSPC;
}

int rgc_kdreg2_add(struct rgc_range range, struct rgc_kdreg2_ticket *ticket)
{
	int err = rgc_fd_is_ours(&device.descriptor) ? add(range, ticket) : -EBADF;

	if (!err || is_ours())
		return err == -EBADF ? -EIO : err;
	device.descriptor.number = 0;
	return -EBADF;
}

void rgc_kdreg2_remove(const struct rgc_kdreg2_ticket *ticket)
{
	if (stands(ticket) && rgc_fd_is_ours(&device.descriptor))
		call(RGC_KDREG2_UNWATCH, ticket);
}

static bool map_if_free(uintptr_t addr, int prot)
{
	long mapped = RGC_SYSCALL(SYS_mmap, addr, TABLE_BYTES, prot,
				  MAP_PRIVATE | MAP_ANONYMOUS | RGC_MAP_FIXED_NOREPLACE, -1);

	if (mapped != (long)addr && !rgc_failed(mapped)) /* before Linux 4.17 it is a hint */
		rgc_unmap((void *)mapped, TABLE_BYTES);
	return mapped == (long)addr;
}

/* False while another thread's mapping is there, which a close would destroy. */
static bool fill_vacancy(void)
{
	if (device.vacated && map_if_free(device.vacated, PROT_NONE))
		device.vacated = 0;
	return !device.vacated;
}

static int move_table(uintptr_t from)
{
	long moved;

	device.vacated = from;
	moved = RGC_SYSCALL(SYS_mremap, from, TABLE_BYTES, TABLE_BYTES,
			    MREMAP_MAYMOVE | MREMAP_FIXED, device.table);
	if (!rgc_failed(moved)) {
		fill_vacancy();
		return 0;
	}
	device.vacated = 0;
	map_if_free((uintptr_t)device.table, PROT_READ); /* the kernel unmaps the target first */
	return (int)moved;
}

void rgc_kdreg2_close(void)
{
	if (!is_ours())
		device.descriptor.number = 0;
	else if (!fill_vacancy())
		return;
	rgc_fd_close(&device.descriptor);
	/* A checkpoint cannot take the module's pages. */
	RGC_SYSCALL(SYS_mmap, device.table, TABLE_BYTES, PROT_READ,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
}

void rgc_kdreg2_disown(void)
{
	if (device.descriptor.number && fill_vacancy())
		rgc_fd_close(&device.descriptor);
	device.descriptor.number = 0;
}

static const char *remedy_for(int err)
{
	if (err == -EACCES || err == -EPERM)
		return "give this user or container access to it, as the module's udev rule does";
	if (err == -EMFILE || err == -ENFILE)
		return "raise `ulimit -n`";
	return "load the module with `modprobe kdreg2`, or use the auto monitor";
}

static int open_descriptor(char *why, size_t size)
{
	int err;

	device.vacated = 0;
	err = rgc_fd_adopt(&device.descriptor,
			   rgc_fd_raise(rgc_open_to_read(RGC_KDREG2_PATH), HIGH_NUMBER));
	if (err)
		rgc_append(why, size, RGC_KDREG2_PATH " cannot be opened (%s); %s",
			   rgc_error_text(err), remedy_for(err));
	return err;
}

static int make_room(void)
{
	if (!device.issued)
		device.issued = rgc_map(TABLE_BYTES);
	if (!device.table)
		device.table = rgc_map(TABLE_BYTES);
	if (!device.issued || !device.table)
		return -ENOMEM;
	memset(device.issued, 0, TABLE_BYTES);
	device.since_drop = 0;
	return 0;
}

/*
 * A pending signal, or work that io_uring has for this thread, interrupts the module's subscription
 * to page changes, and it reports success even so. -ETIMEDOUT: no report came.
 */
static int self_test(const uint32_t *table, uint64_t patience_ns)
{
	char *page = rgc_map(rgc_page_size());
	struct rgc_kdreg2_watch watch = { (uintptr_t)page,
					  rgc_page_size(),
					  { .cookie = TEST_COOKIE } };
	uint64_t deadline;
	int err;

	if (!page)
		return -ENOMEM;
	*(volatile char *)page = 1;
	err = call(RGC_KDREG2_WATCH, &watch);
	rgc_unmap(page, rgc_page_size());
	if (err || watch.ticket.index >= CAPACITY)
		return err ? err : -EPROTO;
	deadline = rgc_now_ns() + patience_ns;
	while (RGC_READ_ONCE(&table[watch.ticket.index]) == watch.ticket.generation) {
		if (rgc_now_ns() > deadline)
			return -ETIMEDOUT;
		rgc_nap(RGC_NAP_NS);
	}
	return 0;
}

/* Has the module make its table. */
static int set_up(const struct rgc_kdreg2_status **status)
{
	struct rgc_kdreg2_setup setup = { .capacity = CAPACITY };
	uint64_t signals = rgc_signals_block();
	int err = call(RGC_KDREG2_SET_UP, &setup);

	rgc_signals_restore(signals);
	*status = (const struct rgc_kdreg2_status *)(uintptr_t)setup.status;
	return err || *status ? err : -EPROTO;
}

static int make_ready(uint64_t patience_ns, char *why, size_t size)
{
	const struct rgc_kdreg2_status *status = NULL;
	int err = make_room();

	err = err ? err : set_up(&status);
	if (!err && status->version >> 8 != RGC_KDREG2_SERIES) {
		rgc_append(why, size,
			   "the module has version %#lx, and only 0x4xx (0.4) is known; "
			   "load that, or use the auto monitor",
			   (unsigned long)status->version);
		return -ENOTSUP;
	}
	if (!err && status->capacity != CAPACITY)
		err = -ENOSPC;
	err = err ? err : self_test((const uint32_t *)(uintptr_t)status->table, patience_ns);
	err = err ? err : move_table(status->table);
	if (err && err != -ETIMEDOUT)
		rgc_append(why, size,
			   "cannot have a table of %u watches (%s); use the auto monitor", CAPACITY,
			   rgc_error_text(err));
	return err;
}

int rgc_kdreg2_open(char *why, size_t size)
{
	if (is_ours()) /* it could not be closed, and serves again */
		return 0;
	device.descriptor.number = 0;
	for (uint64_t patience_ns = FIRST_TEST_NS; patience_ns <= LAST_TEST_NS; patience_ns *= 4) {
		int err = open_descriptor(why, size);

		err = err ? err : make_ready(patience_ns, why, size);
		if (err)
			rgc_fd_close(&device.descriptor);
		if (err != -ETIMEDOUT)
			return err;
	}
	rgc_append(why, size, "failed its self-test; see dmesg, or use the auto monitor");
	return -ETIMEDOUT;
}
