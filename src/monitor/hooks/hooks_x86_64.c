/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A site is the five-byte instruction before `syscall`. It alone is replaced, by a jump of the same
 * length, so no thread can be stopped in the middle of what changes.
 */
#include <signal.h>
#include <string.h>

#include "monitor/hooks/hooks_cpu.h"
#include "monitor/patch/libc.h"
#include "sync/membarrier.h"

#define JUMP 0xe9
#define JUMP_SIZE 5
#define SITE_SIZE 7

static const uint8_t syscall_instruction[] = { 0x0f, 0x05 };

/*
 * Stands in for `syscall`, with the handler in r11. Like that, it clobbers only rax, rcx and r11 of
 * the general registers; libc's wrappers keep nothing in the vector ones. The pushes build a
 * struct rgc_call.
 */
RGC_HIDDEN void rgc_hook_entry(void);
__asm__(".pushsection .text\n"
	".globl rgc_hook_entry\n"
	".hidden rgc_hook_entry\n"
	".type rgc_hook_entry, @function\n"
	"rgc_hook_entry:\n"
	"	endbr64\n"
	"	push %rbp\n"
	"	mov %rsp, %rbp\n"
	"	and $-16, %rsp\n"
	"	push %r11\n"
	"	push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi; push %rax\n"
	"	mov %rsp, %rdi\n"
	"	mov %r11, %rsi\n"
	"	call *(%r11)\n"
	"	pop %rcx; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9\n"
	"	leave\n"
	"	ret\n"
	".size rgc_hook_entry, . - rgc_hook_entry\n"
	".popsection\n");

static uint8_t *emit(uint8_t *at, const void *bytes, size_t len)
{
	memcpy(at, bytes, len);
	return at + len;
}

#define EMIT(at, text) emit(at, text, sizeof(text) - 1)

static uint8_t *emit_int32(uint8_t *at, long value)
{
	int32_t narrow = (int32_t)value;

	return emit(at, &narrow, sizeof(narrow));
}

/* The last four bytes of an instruction that refers to `target`. */
static uint8_t *emit_offset(uint8_t *at, const void *target)
{
	return emit_int32(at, (long)target - (long)(at + 4));
}

static uint8_t *emit_displaced(uint8_t *at, long nr)
{
	if (nr == RGC_ANY_CALL)
		return EMIT(at, "\x4c\x8b\x4c\x24\x08"); /* mov 8(%rsp), %r9 */
	return emit_int32(EMIT(at, "\xb8"), nr);	 /* mov $nr, %eax */
}

static bool is_site(const uint8_t *at, long nr)
{
	uint8_t site[SITE_SIZE];

	emit(emit_displaced(site, nr), syscall_instruction, sizeof(syscall_instruction));
	return !memcmp(at, site, sizeof(site));
}

static const uint8_t *jump_target(const uint8_t *at)
{
	int32_t offset;

	if (at[0] != JUMP ||
	    memcmp(at + JUMP_SIZE, syscall_instruction, sizeof(syscall_instruction)) != 0)
		return NULL;
	memcpy(&offset, at + 1, sizeof(offset));
	return at + JUMP_SIZE + offset;
}

/* syscall() makes any other call from its own instruction, where debuggers and unwinders expect. */
static uint8_t *emit_filter(uint8_t *at, const uint8_t *site)
{
	static const long calls[] = { RGC_MEMORY_CALLS };

	for (size_t left = RGC_COUNT(calls); left--;) {
		at = emit_int32(EMIT(at, "\x3d"), calls[left]); /* cmp $nr, %eax */
		at = EMIT(at, "\x74");				/* je past the filter */
		*at++ = (uint8_t)(left * 7 + JUMP_SIZE);
	}
	return emit_offset(EMIT(at, "\xe9"), site + JUMP_SIZE);
}

static void write_stub(struct rgc_stub *stub)
{
	uintptr_t entry = (uintptr_t)rgc_hook_entry;
	uint8_t *at = emit_displaced(stub->code, stub->nr);

	if (stub->nr == RGC_ANY_CALL)
		at = emit_filter(at, stub->site);
	at = EMIT(at, "\x48\x8d\x64\x24\x80");			    /* lea -128(%rsp), %rsp */
	at = emit_offset(EMIT(at, "\x4c\x8d\x1d"), &stub->handler); /* lea ...(%rip), %r11 */
	at = emit(EMIT(at, "\x48\xb9"), &entry, sizeof(entry));	    /* movabs $entry, %rcx */
	at = EMIT(at, "\xff\xd1");				    /* call *%rcx */
	at = EMIT(at, "\x48\x8d\xa4\x24\x80\x00\x00\x00");	    /* lea 128(%rsp), %rsp */
	emit_offset(EMIT(at, "\xe9"), stub->site + SITE_SIZE);
}

/* One store, of the eight bytes around these that lie in their cache line. */
static void store_at_once(uint8_t *at, const uint8_t *bytes, size_t len)
{
	size_t in_line = (uintptr_t)at % RGC_LINE;
	size_t lead = in_line > RGC_LINE - 8 ? in_line - (RGC_LINE - 8) : 0;
	uint64_t word;

	memcpy(&word, at - lead, sizeof(word));
	memcpy((uint8_t *)&word + lead, bytes, len);
	__asm__ volatile("xchg %0, (%1)" : "+r"(word) : "r"(at - lead) : "memory");
}

static bool patch(const struct rgc_stub *stub)
{
	static const uint8_t spin[] = { 0xeb, 0xfe }; /* jmp . */
	size_t room = RGC_LINE - (uintptr_t)stub->site % RGC_LINE;
	uint8_t jump[JUMP_SIZE] = { JUMP };
	uint64_t all = UINT64_MAX, before = 0;

	emit_int32(jump + 1, (long)stub->code - (long)(stub->site + JUMP_SIZE));
	/* Instruction caches are coherent here, and a first membarrier() would take 10 ms. */
	if (room >= JUMP_SIZE) {
		store_at_once(stub->site, jump, JUMP_SIZE);
		return true;
	}
	if (room < sizeof(spin))
		return false;
	/* Across two lines, threads wait at the head while the tail changes. Ours must not. */
	RGC_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
	store_at_once(stub->site, spin, sizeof(spin));
	rgc_sync_cores();
	for (size_t i = sizeof(spin); i < JUMP_SIZE; i++)
		store_at_once(stub->site + i, jump + i, 1);
	rgc_sync_cores();
	store_at_once(stub->site, jump, sizeof(spin));
	RGC_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(all));
	return true;
}

static const struct rgc_cpu x86_64 = {
	.step = 1,
	.site_size = SITE_SIZE,
	.reach = INT32_MAX,
	.is_site = is_site,
	.jump_target = jump_target,
	.write_stub = write_stub,
	.patch = patch,
};

const struct rgc_cpu *const rgc_cpu = &x86_64;
