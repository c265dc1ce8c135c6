/* SPDX-License-Identifier: BSD-2-Clause */
#include "runtime/node.h"

#include <linux/mempolicy.h>
#include <sys/prctl.h>

#include "os/syscall.h"

#define MAX_NODES 1024
#define WORD_BITS 64

static bool has_several_nodes(void)
{
	uint64_t nodes[MAX_NODES / WORD_BITS] = { 0 };
	int count = 0;

	RGC_SYSCALL(SYS_get_mempolicy, NULL, nodes, MAX_NODES + 1, NULL, MPOL_F_MEMS_ALLOWED);
	for (size_t i = 0; i < RGC_COUNT(nodes); i++)
		count += __builtin_popcountll(nodes[i]);
	return count > 1;
}

int rgc_first_touch_node(void)
{
	unsigned node = MAX_NODES;
	int mode = MPOL_BIND;

	/* A service's seccomp filter may kill for these calls. */
	if (RGC_SYSCALL(SYS_prctl, PR_GET_SECCOMP) > 0 || !has_several_nodes())
		return RGC_NO_NODE;
	RGC_SYSCALL(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0);
	if (mode == MPOL_DEFAULT || mode == MPOL_LOCAL)
		RGC_SYSCALL(SYS_getcpu, NULL, &node, NULL);
	return node < MAX_NODES ? (int)node : RGC_NO_NODE;
}

void rgc_prefer_node(int node)
{
	uint64_t nodes[MAX_NODES / WORD_BITS] = { 0 };

	if (node == RGC_NO_NODE)
		return;
	nodes[node / WORD_BITS] = UINT64_C(1) << node % WORD_BITS;
	RGC_SYSCALL(SYS_set_mempolicy, MPOL_PREFERRED, nodes, MAX_NODES + 1);
}
