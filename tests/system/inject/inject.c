/* SPDX-License-Identifier: BSD-2-Clause */
#include "inject.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "monitor/patch/intercept.h"
#include "support.h"

#define WRAP(type, name, ...)                                                                      \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)

/* ThreadSanitizer has let go of a thread by the time that its exit calls madvise(). */
#define IN_HOOK __attribute__((no_sanitize("thread")))

static struct plan {
	struct fault fault;
	atomic_uint made;
} * plan;

/* The host's call that a hook is making on this thread. */
static _Thread_local const struct rgc_call *intercepted;

void inject(const struct fault *fault)
{
	if (!plan)
		plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			    -1, 0);
	assert_ptr_not_equal(plan, MAP_FAILED);
	plan->fault = fault ? *fault : (struct fault){ 0 };
	if (fault)
		plan->made = 0;
}

unsigned calls_made(void)
{
	return plan->made;
}

bool fault_has_struck(void)
{
	return plan->fault.nth && plan->made >= plan->fault.nth;
}

IN_HOOK int failure_of(long call)
{
	unsigned number;

	if (!plan || !plan->fault.nth || call != plan->fault.call)
		return 0;
	number = ++plan->made;
	if (number == plan->fault.nth || (plan->fault.lasts && number > plan->fault.nth))
		return -plan->fault.err;
	return 0;
}

IN_HOOK static long on_behalf_of_host(__typeof__(rgc_perform) *real, const struct rgc_call *call,
				      const struct rgc_call_handler *self)
{
	const struct rgc_call *outer = intercepted;
	long result;

	intercepted = call->nr == SYS_brk ? outer : call; /* its self-test leaves by longjmp() */
	result = real(call, self);
	intercepted = outer;
	return result;
}

WRAP(long, rgc_intercept, const struct rgc_call *call, const struct rgc_call_handler *self) IN_HOOK;
WRAP(long, rgc_intercept, const struct rgc_call *call, const struct rgc_call_handler *self)
{
	return on_behalf_of_host(__real_rgc_intercept, call, self);
}

WRAP(long, rgc_perform, const struct rgc_call *call, const struct rgc_call_handler *self) IN_HOOK;
WRAP(long, rgc_perform, const struct rgc_call *call, const struct rgc_call_handler *self)
{
	return on_behalf_of_host(__real_rgc_perform, call, self);
}

/* No kernel refuses to hand over an event, or needs memory to answer a probe. */
IN_HOOK static bool can_fail(long nr, long fd, long request)
{
	if (!plan || nr != plan->fault.call)
		return false;
	if (nr == SYS_read)
		return !(fcntl((int)fd, F_GETFL) & O_NONBLOCK);
	if (nr == SYS_ioctl && plan->fault.err == ENOMEM)
		return _IOC_TYPE(request) != UFFDIO || request == UFFDIO_REGISTER ||
		       request == UFFDIO_UNREGISTER;
	return true;
}

WRAP(long, rgc_syscall, long nr, long a, long b, long c, long d, long e, long f) IN_HOOK;
WRAP(long, rgc_syscall, long nr, long a, long b, long c, long d, long e, long f)
{
	bool is_hosts = intercepted && intercepted->nr == nr && intercepted->arg[0] == a;
	int err = !is_hosts && can_fail(nr, a, b) ? failure_of(nr) : 0;

	return err ? err : __real_rgc_syscall(nr, a, b, c, d, e, f);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *arg)
{
	int err = failure_of(CALL_THREAD_CREATE);

	return err ? -err : __real_pthread_create(thread, attributes, run, arg);
}

WRAP(int, pthread_atfork, void (*before)(void), void (*parent)(void), void (*child)(void))
{
	int err = failure_of(CALL_ATFORK);

	return err ? -err : __real_pthread_atfork(before, parent, child);
}

WRAP(int, pthread_key_create, pthread_key_t *key, void (*destroy)(void *))
{
	int err = failure_of(CALL_KEY_CREATE);

	return err ? -err : __real_pthread_key_create(key, destroy);
}

WRAP(int, pthread_setspecific, pthread_key_t key, const void *value)
{
	int err = failure_of(CALL_SETSPECIFIC);

	return err ? -err : __real_pthread_setspecific(key, value);
}

WRAP(void *, dlopen, const char *path, int flags)
{
	return failure_of(CALL_DLOPEN) ? NULL : __real_dlopen(path, flags);
}

void run_on_thread(void *(*run)(void *arg), void *arg)
{
	pthread_t thread;
	int err = __real_pthread_create(&thread, NULL, run, arg);

	/* The reloc monitor needs a page for each new thread. */
	if (err == EAGAIN && plan->fault.call == SYS_mmap && fault_has_struck())
		return;
	assert_int_equal(err, 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}
