/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/directory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "peer/memfd.h"

#define ALIVE_FAILED UINT8_MAX

enum {
	ROW_ADDR,
	ROW_LEN
};

int rgc_directory_create(uint64_t nonce, struct rgc_directory **directory)
{
	void *memory;
	int fd = rgc_memfd_map("regcache-directory", sizeof(**directory), &memory);

	if (fd < 0)
		return fd;
	*directory = memory;
	(*directory)->nonce = nonce;
	return fd;
}

/* Asks the kernel which word it would wipe: the mutex that we took last heads the robust list. */
static uint8_t alive_word(struct rgc_directory *directory)
{
	struct robust_list_head *head;
	uintptr_t offset;
	size_t size;

	if (syscall(SYS_get_robust_list, 0, &head, &size) || !head)
		return ALIVE_FAILED;
	offset = (uintptr_t)head->list.next + (uintptr_t)head->futex_offset -
		 (uintptr_t)&directory->alive_mutex;
	return offset < sizeof(directory->alive_mutex.words) ? (uint8_t)(offset / 4 + 1)
							     : ALIVE_FAILED;
}

void rgc_directory_take_alive_mutex(struct rgc_directory *directory)
{
	pthread_mutexattr_t attr;
	bool held;

	/* Another thread takes the main thread's id when it execs, and so keeps its mutexes. */
	if (directory->alive_word || syscall(SYS_gettid) != getpid() ||
	    pthread_mutexattr_init(&attr))
		return;
	held = !pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST) &&
	       !pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED) &&
	       !pthread_mutex_init(&directory->alive_mutex.mutex, &attr) &&
	       !pthread_mutex_trylock(&directory->alive_mutex.mutex);
	pthread_mutexattr_destroy(&attr);
	directory->alive_word = held ? alive_word(directory) : ALIVE_FAILED;
}

/* Acquires pair with write_row(): whoever sees a newer word sees the newer generation too. */
static uint64_t read_word(const _Atomic uint64_t *word)
{
	return atomic_load_explicit(word, memory_order_acquire);
}

static inline void read_row(const _Atomic uint64_t *row, struct rgc_export *entry)
{
#pragma GCC unroll 8
	for (size_t i = 0; i < RGC_EXPORT_WORDS; i++) {
		uint64_t word = read_word(&row[i]);

		memcpy((char *)entry + i * sizeof(word), &word, sizeof(word));
	}
}

/* Releases pair with read_word(). */
static void write_row(_Atomic uint64_t *row, const struct rgc_export *entry)
{
	uint64_t words[RGC_EXPORT_WORDS];

	memcpy(words, entry, sizeof(words));
	for (size_t i = 0; i < RGC_EXPORT_WORDS; i++)
		atomic_store_explicit(&row[i], words[i], memory_order_release);
}

void rgc_directory_replace(struct rgc_directory *directory, uintptr_t addr, size_t len,
			   const struct rgc_export *entry)
{
	const struct rgc_export_table *from = &directory->tables[directory->generation & 1];
	struct rgc_export_table *to = &directory->tables[~directory->generation & 1];
	uint32_t count = 0, dropped = 0;
	struct rgc_export old;

	for (uint64_t i = 0; i < from->count; i++) {
		read_row(from->rows[i], &old);
		if (old.addr < addr + len && addr < old.addr + old.len) {
			dropped++;
			continue;
		}
		if (entry && old.addr > addr) {
			write_row(to->rows[count++], entry);
			entry = NULL;
		}
		write_row(to->rows[count++], &old);
	}
	if (entry)
		write_row(to->rows[count++], entry);
	to->count = count;
	directory->generation++;
	directory->withdrawals += dropped;
}

static bool search(const struct rgc_export_table *table, uintptr_t addr, struct rgc_export *entry)
{
	uint64_t count = table->count, low = 0, high = count;

	if (count > RGC_EXPORTS_MAX)
		return false;
	while (low < high) {
		uint64_t middle = (low + high) / 2;
		const _Atomic uint64_t *row = table->rows[middle];

		if (read_word(&row[ROW_ADDR]) + read_word(&row[ROW_LEN]) > addr)
			high = middle;
		else
			low = middle + 1;
	}
	if (low == count)
		return false;
	read_row(table->rows[low], entry);
	return true;
}

bool rgc_directory_next(const struct rgc_directory *directory, uintptr_t addr,
			struct rgc_export *entry)
{
	for (;;) {
		uint64_t generation = directory->generation;
		bool found = search(&directory->tables[generation & 1], addr, entry);

		if (generation == directory->generation)
			return found;
	}
}

bool rgc_directory_lists(const struct rgc_directory *directory, const struct rgc_export *entry)
{
	struct rgc_export now;

	return rgc_directory_next(directory, (uintptr_t)entry->addr, &now) && now.id == entry->id;
}

void rgc_directory_note_unmap(struct rgc_directory *directory, uintptr_t addr, size_t len)
{
	uintptr_t end = rgc_range_of(addr, len).end;
	struct rgc_export entry;

	while (rgc_directory_next(directory, addr, &entry) && entry.addr < end) {
		_Atomic uint64_t *maybe_unmapped = &directory->maybe_unmapped[entry.slot];
		uint64_t seen = *maybe_unmapped;

		while (seen < entry.id &&
		       !atomic_compare_exchange_weak(maybe_unmapped, &seen, entry.id))
			;
		directory->any_maybe_unmapped = true;
		addr = (uintptr_t)(entry.addr + entry.len);
	}
}

int rgc_directory_open(pid_t pid, const struct rgc_file *file, uint64_t nonce,
		       const struct rgc_directory **directory)
{
	int err = 0, fd = rgc_proc_open_file(pid, file, O_RDONLY);
	struct rgc_directory *mapped;
	uint64_t found;

	if (fd < 0)
		return fd;
	/* Read, not mapped: another file, under a recycled inode number, could be too short. */
	if (pread(fd, &found, sizeof(found), offsetof(struct rgc_directory, nonce)) !=
		    sizeof(found) ||
	    found != nonce) {
		close(fd);
		return -ESTALE;
	}
	mapped = mmap(NULL, sizeof(*mapped), PROT_READ, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		err = -errno;
	else
		*directory = mapped;
	close(fd);
	return err;
}

void rgc_directory_close(const struct rgc_directory *directory)
{
	munmap((void *)directory, sizeof(*directory));
}
