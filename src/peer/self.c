/* SPDX-License-Identifier: BSD-2-Clause */
#include "peer/self.h"

#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "peer/card.h"
#include "peer/xpmem.h"
#include "runtime/fork.h"
#include "runtime/thread.h"

/* Guarded by its own lock. Fork wipes it. */
static struct rgc_self *_Atomic the_self;

/* It must differ from what any other process holds at that address; it need not be secret. */
static uint64_t make_nonce(void)
{
	uint64_t nonce;

	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) != sizeof(nonce))
		nonce = rgc_now_ns() * RGC_HASH_MULTIPLIER ^ (uint64_t)getpid() << 32;
	return nonce | 1;
}

int rgc_self_lock(struct rgc_self **self)
{
	if (!RGC_WIPED_ONCE(the_self))
		return -ENOMEM;
	*self = the_self;
	rgc_cancel_off();
	/* Zeroes are an unlocked mutex in every Linux libc. */
	pthread_mutex_lock(&(*self)->lock);
	if (!(*self)->nonce)
		(*self)->nonce = make_nonce();
	return 0;
}

void rgc_self_unlock(struct rgc_self *self)
{
	pthread_mutex_unlock(&self->lock);
	rgc_cancel_restore();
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
