/* SPDX-License-Identifier: BSD-2-Clause */
/* One region registered with several backends. Each member works on a part of its own. */
#include <stdalign.h>
#include <stdbool.h>
#include <stdlib.h>

#include <regcache/pair.h>

#include "backend/describe.h"
#include "runtime/jobs.h"

#define ALL_RIGHTS                                                                                 \
	(REGCACHE_LOCAL_WRITE | REGCACHE_REMOTE_READ | REGCACHE_REMOTE_WRITE |                     \
	 REGCACHE_REMOTE_ATOMIC)
/* A pair has these if all of its members do. */
#define FLAGS_OF_ALL                                                                               \
	(REGCACHE_BACKEND_ANY_THREAD | REGCACHE_BACKEND_FOLLOWS_WRITES |                           \
	 REGCACHE_BACKEND_VAGUE_ERRORS | REGCACHE_BACKEND_PARALLEL | REGCACHE_BACKEND_ON_DEMAND)
#define KNOWN_BACKEND_FLAGS (FLAGS_OF_ALL | REGCACHE_BACKEND_FLUSH_ON_FORK)
#define MAX_DATA_SIZE ((size_t)64 << 10)

enum call {
	CALL_REG,
	CALL_DEREG
};

struct member {
	struct regcache_backend backend; /* with no zero standing for "all" or "no limit" */
	size_t data_offset;		 /* from the start of struct parts */
	struct rgc_cost costs[2];	 /* by call */
};

/* A set of members is a word with a bit for each. */
struct pair {
	struct regcache_pair_config config;
	unsigned count;
	uint32_t parallel; /* the members that a worker may call */
	struct member members[];
};

/* A region's data. The members' own data follows it. */
struct parts {
	uint32_t registered;
	struct regcache_region_part part[];
};

/* One call of each of some members, for one region. */
struct round {
	struct pair *pair;
	enum call call;
	const struct regcache_request *req; /* for reg() */
	const struct regcache_region *region;
	uint64_t given_key; /* if the request says so */
	struct parts *parts;
	/* Each is written by whichever thread calls that member. */
	int errors[REGCACHE_PAIR_MAX_MEMBERS];
	/* Side by side: the members of each job */
	uint32_t jobs[REGCACHE_PAIR_MAX_MEMBERS];
	_Atomic uint32_t failed;
};

static uint32_t bit(unsigned index)
{
	return UINT32_C(1) << index;
}

static bool has_several(uint32_t members)
{
	return members & (members - 1);
}

/* Last to first for dereg(): a key must not be free for reuse while a later member still has it. */
static unsigned first_of(const struct round *round, uint32_t members)
{
	return (unsigned)(round->call == CALL_REG ? __builtin_ctz(members)
						  : 31 - __builtin_clz(members));
}

static bool goes_on(const struct round *round)
{
	return round->call == CALL_DEREG || !round->failed;
}

static int part_reg(const struct round *round, unsigned index)
{
	const struct member *member = &round->pair->members[index];
	struct regcache_region_part *part = &round->parts->part[index];
	void *data = (char *)round->parts + member->data_offset;
	bool key_given = round->req->flags & REGCACHE_PAIR_KEY_GIVEN;
	int err;

	memset(data, 0, member->backend.data_size);
	regcache_region_part_init(part, data);
	part->region.addr = round->region->addr;
	part->region.len = round->region->len;
	part->region.iova = round->region->addr;
	part->region.access = round->region->access;
	part->region.rkey = key_given ? round->given_key : 0;

	err = member->backend.reg(member->backend.ctx, round->req, &part->region);
	if (err)
		return err;
	__atomic_fetch_or(&round->parts->registered, bit(index), __ATOMIC_SEQ_CST);
	return key_given && part->region.rkey != round->given_key ? -ENOKEY : 0;
}

/* 0 where no thread could come of measuring. */
static uint64_t read_clock(const struct pair *pair)
{
	return pair->parallel && pair->count > 1 ? rgc_now_ns() : 0;
}

/* Returns true if it was slow. `*clock` is the time before the call, and then that after it. */
static bool call_member(struct round *round, unsigned index, uint64_t *clock)
{
	struct member *member = &round->pair->members[index];
	const uint64_t began = *clock;
	int err = round->call == CALL_REG
			  ? part_reg(round, index)
			  : member->backend.dereg(member->backend.ctx,
						  &round->parts->part[index].region);

	*clock = read_clock(round->pair);
	if (!err)
		return began && rgc_cost_note(&member->costs[round->call], round->region->len,
					      *clock - began);
	round->errors[index] = err;
	round->failed |= bit(index);
	return false;
}

static bool run_job(void *arg, size_t index)
{
	struct round *round = arg;
	uint64_t clock = read_clock(round->pair);

	for (uint32_t left = round->jobs[index]; left && goes_on(round);) {
		unsigned member = first_of(round, left);

		left &= ~bit(member);
		call_member(round, member, &clock);
	}
	return goes_on(round);
}

static bool always(void *arg, size_t index)
{
	(void)arg;
	(void)index;
	return true;
}

/* The caller's job has the members that are quick or must stay on it, and one slow one at least. */
static void call_side_by_side(struct round *round, uint32_t members, uint32_t slow)
{
	struct rgc_jobs jobs = { 1, run_job, always, round };
	uint32_t away = slow & round->pair->parallel;

	if (away == slow)
		away &= ~bit(first_of(round, away));
	round->jobs[0] = members & ~away;
	for (; away; away &= ~round->jobs[jobs.count++])
		round->jobs[jobs.count] = bit(first_of(round, away));
	rgc_run_jobs(&jobs);
}

static uint32_t slow_among(const struct round *round, uint32_t members)
{
	uint32_t slow = 0;

	for (unsigned i = 0; round->pair->parallel && i < round->pair->count; i++)
		if (rgc_cost_is_high(&round->pair->members[i].costs[round->call],
				     round->region->len))
			slow |= bit(i);
	return slow & members;
}

static void call_members(struct round *round, uint32_t members)
{
	uint32_t slow = slow_among(round, members);
	uint64_t clock = members ? read_clock(round->pair) : 0;

	while (members && goes_on(round)) {
		unsigned index = first_of(round, members);

		if (has_several(slow) && slow & round->pair->parallel) {
			call_side_by_side(round, members, slow);
			return;
		}
		/* Where one that used to be quick is not, the others may not be either. */
		if (call_member(round, index, &clock) && !(slow & bit(index)))
			slow = members;
		members &= ~bit(index);
		slow &= members;
	}
}

/* Field by field: only the elements of the arrays that have been written are read. */
static void begin_round(struct round *round, struct pair *pair, enum call call,
			const struct regcache_region *region)
{
	round->pair = pair;
	round->call = call;
	round->region = region;
	round->parts = regcache_region_data(region);
	atomic_init(&round->failed, 0);
}

/* Of the member that comes first, whichever failed first. */
static int error_of(const struct round *round)
{
	return round->failed ? round->errors[first_of(round, round->failed)] : 0;
}

/* The member whose key the others take, as a set. It is called alone. */
static uint32_t key_giver(const struct pair *pair, uint32_t members)
{
	return pair->config.flags & REGCACHE_PAIR_SAME_KEY ? members & -members : 0;
}

static int pair_dereg(void *ctx, struct regcache_region *region)
{
	struct round round;
	uint32_t members, last;

	begin_round(&round, ctx, CALL_DEREG, region);
	members = round.parts->registered;
	last = key_giver(round.pair, members);
	call_members(&round, members & ~last);
	call_members(&round, last);
	round.parts->registered = 0;
	return error_of(&round);
}

static uint32_t choose(const struct pair *pair, uint64_t space, uint32_t memory)
{
	const uint32_t all = UINT32_MAX >> (REGCACHE_PAIR_MAX_MEMBERS - pair->count);

	return pair->config.choose
		       ? all & pair->config.choose(pair->config.choose_arg, space, memory)
		       : all;
}

/* The cache checked only the pair's limits, which may be wider than a member's. */
static int check_choice(const struct pair *pair, uint32_t chosen,
			const struct regcache_region *region)
{
	if (!chosen)
		return -ENODEV;
	for (unsigned i = 0; i < pair->count; i++) {
		const struct regcache_backend *backend = &pair->members[i].backend;

		if (!(chosen >> i & 1))
			continue;
		if (region->access & ~backend->access)
			return -EOPNOTSUPP;
		if (region->len > backend->max_len)
			return -EINVAL;
	}
	return 0;
}

static int pair_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct pair *pair = ctx;
	const uint32_t chosen = choose(pair, req->space, req->memory);
	struct regcache_request later_req = *req;
	const struct regcache_region *lead;
	struct round round;
	uint32_t first;
	int err = check_choice(pair, chosen, region);

	if (err)
		return err;
	begin_round(&round, pair, CALL_REG, region);
	lead = &round.parts->part[__builtin_ctz(chosen)].region;

	/* A key that an enclosing pair gave us binds only our first member. */
	first = req->flags & REGCACHE_PAIR_KEY_GIVEN ? chosen & -chosen : key_giver(pair, chosen);
	round.req = req;
	round.given_key = region->rkey;
	call_members(&round, first);

	later_req.flags &= ~(uint32_t)REGCACHE_PAIR_KEY_GIVEN;
	if (pair->config.flags & REGCACHE_PAIR_SAME_KEY)
		later_req.flags |= REGCACHE_PAIR_KEY_GIVEN;
	round.req = &later_req;
	round.given_key = lead->rkey;
	call_members(&round, chosen & ~first);

	err = error_of(&round);
	if (err) {
		pair_dereg(pair, region);
		return err;
	}
	region->iova = lead->iova;
	region->lkey = lead->lkey;
	region->rkey = lead->rkey;
	region->desc = lead->desc;
	return 0;
}

static size_t pair_max_len_for(void *ctx, uint64_t space, uint32_t memory)
{
	const struct pair *pair = ctx;
	size_t least = SIZE_MAX;

	for (uint32_t left = choose(pair, space, memory); left; left &= left - 1) {
		const struct regcache_backend *backend =
			&pair->members[__builtin_ctz(left)].backend;
		size_t lower = backend->max_len_for
				       ? backend->max_len_for(backend->ctx, space, memory)
				       : 0;

		least = rgc_min(least, rgc_min(backend->max_len, lower ? lower : SIZE_MAX));
	}
	return least == SIZE_MAX ? 0 : least;
}

static void pair_close(void *ctx)
{
	struct pair *pair = ctx;

	for (unsigned i = pair->count; i--;) {
		const struct regcache_backend *backend = &pair->members[i].backend;

		if (backend->close)
			backend->close(backend->ctx);
	}
	free(pair);
}

static int member_read(struct regcache_backend *ours, const struct regcache_backend *theirs)
{
	if (rgc_sized_read(ours, sizeof(*ours), theirs, RGC_BACKEND_LEAST) || !ours->reg ||
	    !ours->dereg || ours->flags & ~(uint32_t)KNOWN_BACKEND_FLAGS ||
	    ours->access & ~(uint32_t)ALL_RIGHTS || ours->align & (ours->align - 1) ||
	    ours->data_size > MAX_DATA_SIZE)
		return -EINVAL;
	if (!ours->access)
		ours->access = ALL_RIGHTS;
	if (!ours->max_len)
		ours->max_len = SIZE_MAX;
	if (!ours->max_regions)
		ours->max_regions = SIZE_MAX;
	return 0;
}

/* Sets the pair's rights, limits and flags from its members'. */
static void combine_limits(const struct pair *pair, struct regcache_backend *ours)
{
	const struct regcache_backend *first = &pair->members[0].backend;

	*ours = *first;
	ours->max_len_for = first->max_len_for ? pair_max_len_for : NULL;
	for (unsigned i = 1; i < pair->count; i++) {
		const struct regcache_backend *member = &pair->members[i].backend;

		if (pair->config.choose) {
			ours->access |= member->access;
			ours->max_len = rgc_max(ours->max_len, member->max_len);
		} else {
			ours->access &= member->access;
			ours->max_len = rgc_min(ours->max_len, member->max_len);
		}
		if (member->max_len_for ||
		    (pair->config.choose && member->max_len != first->max_len))
			ours->max_len_for = pair_max_len_for;
		ours->align = rgc_max(ours->align, member->align);
		ours->max_regions = rgc_min(ours->max_regions, member->max_regions);
		ours->flags &= member->flags | ~(uint32_t)FLAGS_OF_ALL;
		ours->flags |= member->flags & REGCACHE_BACKEND_FLUSH_ON_FORK;
	}
	if (ours->max_len == SIZE_MAX)
		ours->max_len = 0;
	if (ours->max_regions == SIZE_MAX)
		ours->max_regions = 0;
}

/* Returns the size of a region's data. */
static size_t lay_out_data(struct pair *pair)
{
	size_t end = sizeof(struct parts) + pair->count * sizeof(struct regcache_region_part);

	for (unsigned i = 0; i < pair->count; i++) {
		struct member *member = &pair->members[i];

		member->data_offset = (end + alignof(max_align_t) - 1) & -alignof(max_align_t);
		end = member->data_offset + member->backend.data_size;
	}
	return end;
}

static int pair_read(struct pair *pair, const struct regcache_backend *const *members,
		     const struct regcache_pair_config *config)
{
	if (config && rgc_sized_read(&pair->config, sizeof(pair->config), config,
				     RGC_SIZE_THROUGH(struct regcache_pair_config, flags)))
		return -EINVAL;
	if (pair->config.flags & ~(uint32_t)REGCACHE_PAIR_SAME_KEY)
		return -EINVAL;
	for (unsigned i = 0; i < pair->count; i++) {
		if (member_read(&pair->members[i].backend, members[i]))
			return -EINVAL;
		if (pair->members[i].backend.flags & REGCACHE_BACKEND_PARALLEL)
			pair->parallel |= bit(i);
	}
	return 0;
}

int regcache_pair_backend(const struct regcache_backend *const *members, unsigned count,
			  const struct regcache_pair_config *config,
			  struct regcache_backend *backend)
{
	struct regcache_backend ours;
	struct pair *pair;

	if (rgc_backend_check(backend) || !members || !count || count > REGCACHE_PAIR_MAX_MEMBERS)
		return -EINVAL;
	pair = calloc(1, sizeof(*pair) + count * sizeof(pair->members[0]));
	if (!pair)
		return -ENOMEM;
	pair->count = count;
	if (pair_read(pair, members, config))
		goto invalid;

	combine_limits(pair, &ours);
	ours.ctx = pair;
	ours.reg = pair_reg;
	ours.dereg = pair_dereg;
	ours.close = pair_close;
	ours.data_size = lay_out_data(pair);
	if (ours.data_size > MAX_DATA_SIZE)
		goto invalid;
	rgc_backend_describe(backend, &ours);
	return 0;

invalid:
	free(pair);
	return -EINVAL;
}

const struct regcache_region *regcache_pair_member(const struct regcache_region *region,
						   unsigned index)
{
	const struct parts *parts;

	if (!region || index >= REGCACHE_PAIR_MAX_MEMBERS)
		return NULL;
	parts = regcache_region_data(region);
	return parts->registered >> index & 1 ? &parts->part[index].region : NULL;
}
