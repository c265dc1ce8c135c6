/* SPDX-License-Identifier: BSD-2-Clause */
/* Two connected endpoints in one process, and checked transfers between them. */
#ifndef RIG_H
#define RIG_H

#include "job.h"
#include "link.h"
#include "support.h"

#define RIG_MAX_LEN (256 * KIB)
#define RIG_ALL_RIGHTS (REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE)

struct rig {
	struct link target, initiator;
	fi_addr_t target_addr;
	char *staging; /* the initiator's buffer */
	unsigned seed;
};

void rig_open(struct rig *rig, const char *provider, int mr_modes);
void rig_close(struct rig *rig);

/* Whether a read through the window gives what `buf` holds. The transfer itself must succeed. */
bool rig_reads(struct rig *rig, const void *buf, const struct link_window *window);
/* Fills `buf` anew; then whether a read through the window sees that, and a write lands there. */
bool rig_reaches(struct rig *rig, void *buf, const struct link_window *window);

/* Ways of putting new pages behind a range of whole pages. */
struct page_change {
	const char *name;
	void (*apply)(char *buf, size_t len);
};

extern const struct page_change page_changes[];
extern const size_t page_change_count;

#endif
