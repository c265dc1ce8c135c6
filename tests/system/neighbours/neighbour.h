/* SPDX-License-Identifier: BSD-2-Clause */
/* Another library that hooks memory. Each is a module that exports `neighbour`. */
#ifndef NEIGHBOUR_H
#define NEIGHBOUR_H

#include <stdbool.h>
#include <stddef.h>

struct neighbour {
	bool (*start)(void);
	void (*stop)(void);
	bool restarts;
	/* Takes an interest in the buffer. False if it cannot. */
	bool (*watch)(void *buf, size_t len);
	/* Whether it has since heard that the buffer's pages went. They are mapped again. */
	bool (*noticed)(void *buf, size_t len);
};

extern const struct neighbour neighbour;

/* A watch() and a noticed() for a library that has a callback, which calls heard_of(). */
bool await_news(void *buf, size_t len);
bool had_news(void *buf, size_t len);
void heard_of(const void *addr, size_t len);

#endif
