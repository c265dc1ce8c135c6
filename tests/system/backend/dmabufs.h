/* SPDX-License-Identifier: BSD-2-Clause */
/* Real dmabufs, from /dev/udmabuf. Until they are turned on, a memfd stands in for each. */
#ifndef DMABUFS_H
#define DMABUFS_H

#include "support.h"

/* Also for the CUDA stand-in's exports. False: this kernel or user has no udmabuf, or no debugfs.
 */
bool dmabufs_turn_on(void);

/* A memfd that a dmabuf can be made of. */
int dmabuf_backing(size_t len);
int dmabuf_of(int memfd, size_t len);

/* How many of the real ones that were made here the kernel still lists. */
size_t dmabufs_alive(void);

#endif
