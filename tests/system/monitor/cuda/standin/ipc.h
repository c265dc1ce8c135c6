/* SPDX-License-Identifier: BSD-2-Clause */
/* What a test can set and see of the stand-in's IPC. Every value starts at 0. */
#pragma once

enum standin_ipc_value {
	STANDIN_IPC_OPENS,	   /* calls, failed ones too */
	STANDIN_IPC_CLOSES,	   /* calls that have begun */
	STANDIN_IPC_IMPORTS,	   /* open now */
	STANDIN_IPC_ROOM,	   /* if set, more imports than this are out of memory */
	STANDIN_IPC_FAIL_OPENS,	   /* with this CUresult */
	STANDIN_IPC_ALLOW_OVERLAP, /* the import of a freed allocation is in nothing's way */
	STANDIN_IPC_CLOSE_US,	   /* how long a close takes */
	STANDIN_IPC_CAPTURING,	   /* a close ends that, unless its thread's mode is relaxed */
	STANDIN_IPC_VALUES
};

void standin_ipc_set(enum standin_ipc_value which, long value);
long standin_ipc_get(enum standin_ipc_value which);
