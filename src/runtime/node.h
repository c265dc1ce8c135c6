/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the pages that one thread touches for another on the NUMA node where they would have been.
 */
#pragma once

#define RGC_NO_NODE (-1)

/*
 * The node that this thread's new pages come from because it runs there. RGC_NO_NODE if there is no
 * other, or if the thread has a memory policy, which the threads that it starts inherit.
 */
int rgc_first_touch_node(void);
/* For this thread's new pages, outside ranges that have a policy. Ignores RGC_NO_NODE. */
void rgc_prefer_node(int node);
