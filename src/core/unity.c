/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Most files of a get, a put and a miss, compiled as one so that get_any() can inline them: calls
 * cost a sixth of a miss. Link-time optimisation would tie the archive to one compiler.
 */
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "base/tree.c"
#include "core/dereg.c"
#include "core/evict.c"
#include "core/get.c"
#include "core/lookup.c"
#include "core/miss.c"
#include "core/put.c"
#include "core/reap.c"
#include "core/register.c"
#include "core/stage.c"
#include "core/store/pool.c"
#include "core/store/queue.c"
#include "core/store/set.c"
#include "core/widen.c"
/* NOLINTEND(bugprone-suspicious-include) */
