/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/self.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "peer/card.h"
#include "peer/xpmem.h"

static struct rgc_self *_Atomic the_self;

static int create_self(void)
{
	struct rgc_self *none = NULL, *self = mmap(NULL, sizeof(*self), PROT_READ | PROT_WRITE,
						   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (self == MAP_FAILED)
		return -ENOMEM;
	if (madvise(self, sizeof(*self), MADV_WIPEONFORK)) {
		int err = errno == EINVAL ? -ENOTSUP : -ENOMEM;

		munmap(self, sizeof(*self));
		return err;
	}
	if (!atomic_compare_exchange_strong(&the_self, &none, self))
		munmap(self, sizeof(*self));
	return 0;
}

/* It must differ from what any other process holds at that address; it need not be secret. */
static uint64_t make_nonce(void)
{
	struct timespec now;
	uint64_t nonce;

	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) != sizeof(nonce)) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		nonce = ((uint64_t)now.tv_sec << 30 | (uint64_t)now.tv_nsec) *
			UINT64_C(0x9e3779b97f4a7c15);
		nonce ^= (uint64_t)getpid() << 32;
	}
	return nonce | 1;
}

int rgc_self_lock(struct rgc_self **self)
{
	int cancel_state, err = the_self ? 0 : create_self();

	if (err)
		return err;
	*self = the_self;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	/* Zeroes are an unlocked mutex in every Linux libc. */
	pthread_mutex_lock(&(*self)->lock);
	(*self)->cancel_state = cancel_state;
	if (!(*self)->nonce)
		(*self)->nonce = make_nonce();
	return 0;
}

void rgc_self_unlock(struct rgc_self *self)
{
	int cancel_state = self->cancel_state;

	pthread_mutex_unlock(&self->lock);
	pthread_setcancelstate(cancel_state, NULL);
}

int rgc_self_need_directory(struct rgc_self *self)
{
	struct rgc_directory *directory;
	int fd;

	if (self->directory)
		return 0;
	fd = rgc_directory_create(self->nonce, &directory);
	if (fd < 0)
		return fd;
	self->directory = directory;
	return rgc_file_identify(fd, &self->directory_file);
}

int regcache_peer_make_card(uint32_t flags, struct regcache_peer_card *card)
{
	struct rgc_card made = { .flags = flags, .segment = -ECANCELED };
	struct rgc_self *self;
	int err;

	if (!card || flags & ~(uint32_t)(REGCACHE_PEER_ALLOW_PTRACE | REGCACHE_PEER_NO_XPMEM))
		return -EINVAL;
	/* Outside our lock: the loader's lock may be held by a constructor that calls us. */
	if (!(flags & REGCACHE_PEER_NO_XPMEM))
		made.segment = rgc_xpmem_load();
	err = rgc_self_lock(&self);
	if (err)
		return err;
	/* EINVAL: there is no Yama, and so nothing to allow. */
	if (flags & REGCACHE_PEER_ALLOW_PTRACE && prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY) &&
	    errno != EINVAL) {
		err = -errno;
		goto out;
	}

	made.directory.fd = rgc_self_need_directory(self);
	if (!made.directory.fd) {
		made.directory = self->directory_file;
		rgc_directory_take_alive_mutex(self->directory);
	}
	if (!made.segment) {
		if (self->segment <= 0)
			self->segment = rgc_xpmem_expose(NULL, SIZE_MAX);
		made.segment = self->segment;
	}
	made.nonce = self->nonce;
	made.nonce_addr = (uintptr_t)&self->nonce;
	rgc_card_describe_self(&made);
	rgc_card_encode(&made, card);
out:
	rgc_self_unlock(self);
	return err;
}
