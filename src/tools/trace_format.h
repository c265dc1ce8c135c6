/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace file: a header, and then records in the order in which they were made. Little-endian. */
#ifndef RGC_TOOLS_TRACE_FORMAT_H
#define RGC_TOOLS_TRACE_FORMAT_H

#include <stdint.h>

#define RGC_TRACE_MAGIC "regcache-trace\n"
#define RGC_TRACE_VERSION 1
#define RGC_TRACE_CACHES 256

struct rgc_trace_header {
	char magic[16];
	uint32_t version;
	uint32_t is_full; /* the process went on after the last record */
	uint64_t records; /* whatever follows these is still being written */
};

/* Beside each, the fields that it uses. */
enum rgc_trace_kind {
	RGC_TRACE_OPEN = 1,	     /* space: the cache's flags; len: its alignment */
	RGC_TRACE_LIMITS = 2,	     /* len: bytes; region: regions. memory: 1 for the devices' */
	RGC_TRACE_CLOSE = 3,	     /* none */
	RGC_TRACE_GET = 4,	     /* all */
	RGC_TRACE_HOLD = 5,	     /* region */
	RGC_TRACE_PUT = 6,	     /* region */
	RGC_TRACE_RETIRE = 7,	     /* region */
	RGC_TRACE_INVALIDATE = 8,    /* space, addr, len */
	RGC_TRACE_FLUSH = 9,	     /* space: enum regcache_flush */
	RGC_TRACE_PAGES_CHANGE = 10, /* addr, len */
};

/* rgc_trace_record.flags, of a get */
enum {
	RGC_TRACE_MISSED = 1 << 0, /* and unless the cache merges, the range is the new region's */
	RGC_TRACE_PRIVATE = 1 << 1,
	RGC_TRACE_UNKEPT = 1 << 2,  /* the memory was not watched */
	RGC_TRACE_CHANGED = 1 << 3, /* the miss found a page change of which no listener is told */
};

struct rgc_trace_record {
	uint8_t kind;
	uint8_t cache; /* a number that is free again after its close */
	uint8_t flags;
	uint8_t access;
	uint32_t memory;
	uint64_t space;
	uint64_t addr;
	uint64_t len;
	uint64_t region; /* tells a region from the others while it is held */
};

_Static_assert(sizeof(struct rgc_trace_header) == 32 && sizeof(struct rgc_trace_record) == 40,
	       "these are stored");

#endif
