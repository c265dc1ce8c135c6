/* SPDX-License-Identifier: BSD-2-Clause */
#include "cuda_ipc_rig.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

struct driver cu;

struct message {
	enum {
		ALLOC,
		FREE,
		DESCRIBE,
		COMPARE
	} order;
	bool done;
	struct buffer buffer;
};

const char *start_driver(void)
{
	void *library = dlopen(RGC_CU_LIBRARY, RTLD_NOW);

	if (!library)
		return "there is no CUDA driver";
#define FIND(unused, symbol, parameters) cu.symbol = dlsym(library, #symbol);
	CU_CALLS(FIND)
	STANDIN_CUDA_CONTROLS(FIND)
	cu.ipc_set = dlsym(library, "standin_ipc_set");
	cu.ipc_get = dlsym(library, "standin_ipc_get");
	if (cu.cuInit(0) || cu.cuDevicePrimaryCtxRetain(&cu.context, 0) ||
	    cu.cuCtxSetCurrent(cu.context))
		return "the CUDA driver finds no GPU";
	return NULL;
}

static uint64_t word_at(uint64_t seed, size_t offset)
{
	return seed << 40 | offset;
}

bool fill(rgc_cu_ptr addr, size_t len, uint64_t seed, size_t offset)
{
	uint64_t *words = malloc(len);
	bool done;

	for (size_t i = 0; words && i < len / sizeof(*words); i++)
		words[i] = word_at(seed, offset + i * sizeof(*words));
	done = words && !cu.cuMemcpyHtoD_v2(addr, words, len) && !cu.cuCtxSynchronize();
	free(words);
	return done;
}

bool holds(rgc_cu_ptr addr, size_t len, uint64_t seed, size_t offset)
{
	uint64_t *words = malloc(len);
	bool same = words && !cu.cuMemcpyDtoH_v2(words, addr, len);

	for (size_t i = 0; same && i < len / sizeof(*words); i++)
		same = words[i] == word_at(seed, offset + i * sizeof(*words));
	free(words);
	return same;
}

static bool obey(struct message *message)
{
	struct buffer *buffer = &message->buffer;

	if (message->order == FREE)
		return !cu.cuMemFree_v2(buffer->addr);
	if (message->order == COMPARE)
		return holds(buffer->addr, buffer->size, buffer->seed, 0);
	if (message->order == ALLOC && (cu.cuMemAlloc_v2(&buffer->addr, buffer->size) ||
					!fill(buffer->addr, buffer->size, buffer->seed, 0)))
		return false;
	return !regcache_cuda_ipc_describe((void *)(uintptr_t)buffer->addr, buffer->size, 0,
					   &buffer->desc);
}

int serve_as_owner(void)
{
	struct message message;

	if (start_driver())
		return 1;
	while (read(STDIN_FILENO, &message, sizeof(message)) == sizeof(message)) {
		message.done = obey(&message);
		if (write(STDIN_FILENO, &message, sizeof(message)) != sizeof(message))
			return 1;
	}
	return 0;
}

/* By exec, since the driver does not work in a forked child. */
void owner_start(struct owner *owner)
{
	char *argv[] = { "/proc/self/exe", OWNER_ARGUMENT, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	assert_int_equal(posix_spawn(&owner->pid, argv[0], &actions, NULL, argv, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	owner->socket = ends[0];
	pthread_mutex_init(&owner->lock, NULL);
}

void owner_stop(struct owner *owner)
{
	int status;

	close(owner->socket);
	assert_int_equal(waitpid(owner->pid, &status, 0), owner->pid);
	assert_int_equal(status, 0);
	pthread_mutex_destroy(&owner->lock);
}

/* cmocka's assertions work on the main thread alone. */
static struct message ask(struct owner *owner, struct message message)
{
	const bool may_fail = message.order == COMPARE;

	pthread_mutex_lock(&owner->lock);
	if (write(owner->socket, &message, sizeof(message)) != sizeof(message) ||
	    read(owner->socket, &message, sizeof(message)) != sizeof(message) ||
	    !(message.done || may_fail)) {
		fprintf(stderr, "the owner has failed at order %d\n", message.order);
		abort();
	}
	pthread_mutex_unlock(&owner->lock);
	return message;
}

struct buffer owner_alloc(struct owner *owner, size_t size)
{
	static _Atomic uint64_t last_seed;
	const struct buffer wanted = { .size = size, .seed = ++last_seed };

	return ask(owner, (struct message){ .order = ALLOC, .buffer = wanted }).buffer;
}

void owner_free(struct owner *owner, const struct buffer *buffer)
{
	ask(owner, (struct message){ .order = FREE, .buffer = *buffer });
}

struct regcache_cuda_ipc_desc owner_describe(struct owner *owner, const struct buffer *buffer,
					     size_t offset, size_t len)
{
	const struct buffer slice = { .addr = buffer->addr + offset, .size = len };

	return ask(owner, (struct message){ .order = DESCRIBE, .buffer = slice }).buffer.desc;
}

bool owner_sees(struct owner *owner, const struct buffer *buffer, uint64_t seed)
{
	struct message message = { .order = COMPARE, .buffer = *buffer };

	message.buffer.seed = seed;
	return ask(owner, message).done;
}
