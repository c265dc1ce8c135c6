// SPDX-License-Identifier: BSD-2-Clause
/*
 * An ordinary UCP program, which knows nothing of regcache. It sends a buffer several times,
 * changes its pages in one of five ways, and sends it several times more.
 */
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ucp/api/ucp.h>

#define BYTES ((size_t)512 << 10)
#define WORDS (BYTES / sizeof(uint64_t))
#define SENDS 3
#define TAG 1
#define WRONG_DATA 3

enum change {
	MUNMAP,
	MADVISE,
	RAW_MUNMAP,
	ASM_MADVISE,
	TRUNCATE,
	CHANGES
};

static ucp_worker_h sender, receiver;
static ucp_ep_h endpoint;

static void must(bool done, const char *what)
{
	if (!done) {
		fprintf(stderr, "resend: %s failed\n", what);
		exit(1);
	}
}

static uint64_t *map(void *at, int fd)
{
	void *buf = mmap(at, BYTES, PROT_READ | PROT_WRITE,
			 (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) |
				 (at ? MAP_FIXED_NOREPLACE : 0),
			 fd, 0);

	must(buf != MAP_FAILED, "mmap");
	return buf;
}

static long discard_past_libc(void *buf)
{
#if defined(__x86_64__)
	long result = SYS_madvise;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(buf), "S"(BYTES), "d"((long)MADV_DONTNEED)
			 : "rcx", "r11", "memory");
#else
	register long result __asm__("x0") = (long)buf, len __asm__("x1") = BYTES;
	register long advice __asm__("x2") = MADV_DONTNEED, number __asm__("x8") = SYS_madvise;

	__asm__ volatile("svc 0" : "+r"(result) : "r"(len), "r"(advice), "r"(number) : "memory");
#endif
	return result;
}

static void change_pages(enum change change, void *buf, int fd)
{
	switch (change) {
	case MUNMAP:
		must(!munmap(buf, BYTES) && map(buf, -1), "munmap");
		break;
	case MADVISE:
		must(!madvise(buf, BYTES, MADV_DONTNEED), "madvise");
		break;
	case RAW_MUNMAP:
		must(!syscall(SYS_munmap, buf, BYTES) && map(buf, -1), "munmap");
		break;
	case ASM_MADVISE:
		must(!discard_past_libc(buf), "madvise");
		break;
	default:
		must(!ftruncate(fd, 0) && !ftruncate(fd, BYTES), "ftruncate");
	}
}

static void wait_for(ucs_status_ptr_t request)
{
	ucs_status_t status = UCS_PTR_STATUS(request);

	if (UCS_PTR_IS_PTR(request)) {
		while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
			if (!(ucp_worker_progress(sender) + ucp_worker_progress(receiver)))
				sched_yield();
		ucp_request_free(request);
	}
	must(status == UCS_OK, "a transfer");
}

/* Returns how many of the messages were wrong. */
static int send_some(uint64_t *out, uint64_t *in)
{
	static uint64_t messages;
	const ucp_request_param_t defaults = { 0 };
	int wrong = 0;

	for (int i = 0; i < SENDS; i++) {
		const uint64_t first = ++messages << 32;
		ucs_status_ptr_t receive;
		size_t same = 0;

		for (size_t word = 0; word < WORDS; word++)
			out[word] = first + word;
		receive = ucp_tag_recv_nbx(receiver, in, BYTES, TAG, UINT64_MAX, &defaults);
		wait_for(ucp_tag_send_nbx(endpoint, out, BYTES, TAG, &defaults));
		wait_for(receive);
		while (same < WORDS && in[same] == first + same)
			same++;
		wrong += same < WORDS;
	}
	return wrong;
}

static ucp_context_h connect_workers(void)
{
	const ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				      .features = UCP_FEATURE_TAG };
	const ucp_worker_params_t defaults = { 0 };
	ucp_ep_params_t peer = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address = NULL;
	ucp_context_h context;
	size_t len;

	must(ucp_init(&params, NULL, &context) == UCS_OK, "ucp_init");
	must(ucp_worker_create(context, &defaults, &sender) == UCS_OK &&
		     ucp_worker_create(context, &defaults, &receiver) == UCS_OK &&
		     ucp_worker_get_address(receiver, &address, &len) == UCS_OK,
	     "making the workers");
	peer.address = address;
	must(ucp_ep_create(sender, &peer, &endpoint) == UCS_OK, "ucp_ep_create");
	ucp_worker_release_address(receiver, address);
	return context;
}

int main(void)
{
	static const char *const names[CHANGES] = { "munmap", "madvise", "raw munmap",
						    "inline madvise", "truncation" };
	ucp_context_h context = connect_workers();
	int fd = memfd_create("resend", 0), status = 0;
	uint64_t *in = map(NULL, -1);

	must(fd >= 0 && !ftruncate(fd, BYTES), "memfd_create");
	printf("UCX %s\nreceiving at %p\n", ucp_get_version_string(), (void *)in);
	for (enum change change = 0; change < CHANGES; change++) {
		uint64_t *out = map(NULL, change == TRUNCATE ? fd : -1);
		int wrong;

		must(!send_some(out, in), "sending an unchanged buffer");
		change_pages(change, out, fd);
		wrong = send_some(out, in);
		printf("%s at %p: %s data\n", names[change], (void *)out,
		       wrong ? "wrong" : "right");
		if (wrong)
			status = WRONG_DATA;
	}
	wait_for(ucp_ep_close_nbx(endpoint, &(ucp_request_param_t){ 0 }));
	ucp_worker_destroy(sender);
	ucp_worker_destroy(receiver);
	ucp_cleanup(context);
	return status;
}
