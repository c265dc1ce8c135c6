/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing files from inside somebody else's process. Each returns 0 or a negative errno. */
#ifndef RGC_RECORD_FILE_H
#define RGC_RECORD_FILE_H

#include <stddef.h>

int rgc_file_write_at(int fd, const void *bytes, size_t len, size_t offset);
/* Gives `err`, or else what close() says, which is where a network file system reports a full disk.
 */
int rgc_file_close(int fd, int err);
/* A reader sees the old text or the new, whole. */
int rgc_file_replace(const char *path, const char *temporary, const char *text);

#endif
