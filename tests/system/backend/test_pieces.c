/* SPDX-License-Identifier: BSD-2-Clause */
/* A range that is longer than the backend can register, as several regions. */
#include "pieces.h"
#include "sandbox.h"

#define PIECE (4 * PAGE)
#define FAR ((uintptr_t)1 << 40) /* for the manual monitor, which looks at no address */

static struct device device;

static struct regcache *open_manual(struct regcache_backend backend, struct regcache_config config)
{
	assert_int_equal(setenv("REGCACHE_MONITOR", "manual", 1), 0);
	config.max_bytes = SIZE_MAX;
	config.log = record_log;
	return open_cache(backend, &config);
}

static struct regcache_backend limited(size_t max_len, size_t align)
{
	struct regcache_backend backend = device_backend(&device);

	backend.max_len = max_len;
	backend.align = align;
	return backend;
}

static struct regcache *open_limited(uint32_t flags)
{
	return open_manual(limited(PIECE, 0), (struct regcache_config){ .flags = flags });
}

static struct pinned open_limited_pins(uint32_t backend_flags)
{
	struct rgc_oracle *oracle = open_oracle(64);
	struct regcache_backend backend = oracle->backend;

	backend.max_len = PIECE;
	backend.flags |= backend_flags;
	return (struct pinned){ oracle, open_cache(backend, NULL) };
}

static void assert_pieces_are_current(struct pinned pins, char *buf, size_t count, uint32_t flags)
{
	struct got got = must_get_pieces(
		pins.cache,
		REQUEST(buf, count * PIECE, .access = REGCACHE_LOCAL_WRITE, .flags = flags), PAGE);

	assert_int_equal(got.count, count);
	for (size_t i = 0; i < count; i++)
		assert_true(holds_current_pages(pins, got.regions[i], buf + i * PIECE, PIECE));
	put_pieces(pins.cache, &got);
}

static void each_is_an_ordinary_kept_region(void)
{
	for (int parallel = 0; parallel < 2; parallel++) {
		struct pinned pins = open_limited_pins(parallel ? REGCACHE_BACKEND_PARALLEL : 0);
		char *buf = map_quiet(6 * PIECE);

		assert_pieces_are_current(pins, buf, 6, 0);
		assert_pieces_are_current(pins, buf, 6, 0);
		assert_true(transfer(pins, buf + 5 * PIECE + PAGE, PAGE));
		assert_int_equal(stats_of(pins.cache).misses, 6);
		assert_int_equal(stats_of(pins.cache).hits, 7);

		replace_stealthily(pins.cache, buf + 2 * PIECE + PAGE, PAGE);
		assert_pieces_are_current(pins, buf, 6, 0);
		assert_int_equal(stats_of(pins.cache).misses, 7);
		close_pinned(pins);
	}
}

static void a_pool_in_a_memfd_is_kept_on_request(void)
{
	struct pinned pins = open_limited_pins(REGCACHE_BACKEND_PARALLEL);
	int fd = memfd_create("pool", MFD_CLOEXEC);
	char *pool = rgc_quiet_address();

	assert_int_equal(ftruncate(fd, (off_t)(6 * PIECE)), 0);
	assert_ptr_equal(mmap(pool, 6 * PIECE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), pool);
	assert_pieces_are_current(pins, pool, 6, 0);
	assert_int_equal(stats_of(pins.cache).regions, 0);
	assert_pieces_are_current(pins, pool, 6, REGCACHE_GET_KEEP);
	assert_pieces_are_current(pins, pool, 6, 0);
	assert_int_equal(stats_of(pins.cache).hits, 6);
	replace_pages(pool, 6 * PIECE);
	assert_pieces_are_current(pins, pool, 6, 0);
	close_pinned(pins);
}

static void a_hole_in_the_range_leaves_nothing_pinned(void)
{
	for (int parallel = 0; parallel < 2; parallel++) {
		struct pinned pins = open_limited_pins(parallel ? REGCACHE_BACKEND_PARALLEL : 0);
		char *buf = map_quiet(6 * PIECE);
		long pinned = process_status("VmPin");

		assert_int_equal(mprotect(buf + 3 * PIECE, PAGE, PROT_NONE), 0);
		assert_int_equal(fail_to_get_pieces(pins.cache, REQUEST(buf, 6 * PIECE), PAGE),
				 -EFAULT);
		assert_int_equal(stats_of(pins.cache).regions, 0);
		/* Older kernels unpin a second later. */
		if (linux_is_at_least(6, 4))
			assert_int_equal(process_status("VmPin"), pinned);
		assert_int_equal(mprotect(buf + 3 * PIECE, PAGE, PROT_READ | PROT_WRITE), 0);
		assert_pieces_are_current(pins, buf, 6, 0);
		close_pinned(pins);
	}
}

static void hits_make_no_system_call(void)
{
	struct pinned pins = open_limited_pins(REGCACHE_BACKEND_PARALLEL);
	const struct regcache_request req = *REQUEST(map_quiet(6 * PIECE), 6 * PIECE);

	if (sanitized ||
	    live_mechanisms(pins.cache) != (REGCACHE_MECHANISM_HOOKS | REGCACHE_MECHANISM_UFFD))
		skip_because("here every hit asks the kernel, or a sanitizer does");
	cycle_pieces(pins.cache, &req, PAGE);
	await_end_of(pins.cache, REGCACHE_FALLBACK_PROBE);
	cycle_pieces(pins.cache, &req, PAGE);
	forbid_syscalls();
	_exit(cycle_pieces(pins.cache, &req, PAGE) != 6);
}

struct shape {
	uintptr_t addr;
	size_t len, unit, max_len, align;
};

static size_t blocks_of(const struct shape *shape)
{
	return (shape->len - 1) / shape->unit + 1;
}

static uintptr_t border(const struct shape *shape, size_t block)
{
	return shape->addr + (block == blocks_of(shape) ? shape->len : block * shape->unit);
}

/* Tries every way to cut it. Returns 0 if there is none. */
static size_t fewest_by_search(const struct shape *shape)
{
	size_t best[MOST_PIECES + 1] = { 0 };

	for (size_t to = 1; to <= blocks_of(shape); to++)
		for (size_t from = 0; from < to; from++) {
			size_t first = border(shape, from) / shape->align;
			size_t last = (border(shape, to) - 1) / shape->align;

			if ((last - first + 1) * shape->align <= shape->max_len &&
			    (!from || best[from]) && (!best[to] || best[from] + 1 < best[to]))
				best[to] = best[from] + 1;
		}
	return best[blocks_of(shape)];
}

static bool covers(const struct regcache_region *region, uintptr_t start, uintptr_t end)
{
	return region->addr <= start && end <= region->addr + region->len;
}

static void assert_blocks_are_whole(const struct shape *shape, const struct got *got)
{
	size_t block = 0;

	for (size_t i = 0; i < got->count; i++) {
		assert_in_range(got->regions[i]->len, 1, shape->max_len);
		while (block < blocks_of(shape) &&
		       covers(got->regions[i], border(shape, block), border(shape, block + 1)))
			block++;
	}
	assert_int_equal(block, blocks_of(shape));
}

static void check_shape(struct regcache *cache, const struct shape *shape, size_t fewest)
{
	const struct regcache_request *req = REQUEST(shape->addr, shape->len);
	struct got got = must_get_pieces(cache, req, shape->unit);
	size_t regs = device.regs;

	assert_int_equal(got.count, fewest);
	assert_blocks_are_whole(shape, &got);
	put_pieces(cache, &got);
	/* No piece has taken another's place. */
	cycle_pieces(cache, req, shape->unit);
	assert_int_equal(device.regs, regs);
}

static void they_are_the_fewest_whatever_the_alignments(void)
{
	static const size_t aligns[] = { 1, 1, 512, 4096, 16384 };
	static const size_t config_aligns[] = { 0, 0, 1, 65536, 2 * MIB };
	size_t refused = 0, long_lists = 0;
	uint64_t random = 1;

	for (int i = 0; i < 60; i++) {
		struct shape shape = { .align = aligns[next_random(&random) % COUNT(aligns)] };
		struct regcache *cache;

		shape.max_len =
			i % 2 ? (size_t)16384 << i % 5 : 5000 + next_random(&random) % 99999;
		cache = open_manual(limited(shape.max_len, shape.align),
				    (struct regcache_config){
					    .flags = i % 3 ? 0 : REGCACHE_MERGE,
					    .align = config_aligns[next_random(&random) % 5] });
		for (int j = 0; j < 12; j++) {
			size_t fewest;

			/* They overlap those that came before. */
			shape.addr = FAR + next_random(&random) % 9 * (j % 2 ? 4096 : 1001);
			shape.unit = j % 3 ? 1 + next_random(&random) % (shape.max_len * 9 / 8)
					   : (size_t)1024 << next_random(&random) % 6;
			shape.len = 1 + next_random(&random) % (shape.unit * (j % 4 ? 12 : 150));
			fewest = fewest_by_search(&shape);
			if (fewest)
				check_shape(cache, &shape, fewest);
			else
				assert_int_equal(fail_to_get_pieces(cache,
								    REQUEST(shape.addr, shape.len),
								    shape.unit),
						 -EINVAL);
			refused += !fewest;
			long_lists += fewest > 64;
		}
		assert_int_equal(regcache_close(cache), 0);
	}
	assert_true(refused > 10 && long_lists > 10);
}

static size_t needed(struct regcache *cache, uintptr_t addr, size_t len, size_t unit)
{
	size_t count = 0;

	assert_int_equal(regcache_get_pieces(cache, REQUEST(addr, len), unit, NULL, &count),
			 -ENOBUFS);
	return count;
}

static void a_short_array_tells_the_number_needed(void)
{
	struct regcache *cache = open_limited(0);
	const struct regcache_region *regions[4] = { 0 };
	const struct regcache_request *req = REQUEST(FAR, 2 * PIECE + 1);
	size_t count = 2;

	assert_int_equal(needed(cache, FAR, 2 * PIECE + 1, PAGE), 3);
	assert_int_equal(regcache_get_pieces(cache, req, PAGE, regions, &count), -ENOBUFS);
	assert_int_equal(count, 3);
	assert_null(regions[0]);
	assert_int_equal(device.regs, 0);
	assert_int_equal(times_logged(""), 0);
	assert_int_equal(regcache_get_pieces(cache, req, PAGE, regions, &count), 0);
	assert_int_equal(count, 3);
	assert_null(regions[3]);

	/* Counting these one by one would take years. */
	assert_int_equal(needed(cache, FAR, (size_t)1 << 63, PAGE), ((size_t)1 << 63) / PIECE);
	cache = open_manual(limited(8192, 4096), (struct regcache_config){ 0 });
	/* Each has two units, though every other one starts between borders of the alignment. */
	assert_int_equal(needed(cache, FAR, (size_t)3072 << 50, 3072), (size_t)1 << 49);
}

static void bad_requests_are_refused_before_anything_is_registered(void)
{
	const struct {
		struct regcache_request req;
		size_t unit;
		const char *message;
	} cases[] = {
		{ *REQUEST(FAR, 0), PAGE, "length is 0" },
		{ *REQUEST(NULL, 2 * PIECE, .flags = REGCACHE_GET_PRIVATE), PAGE, "NULL" },
		{ *REQUEST(FAR, PAGE), 0, "unit is 0" },
		{ *REQUEST(FAR, PIECE + 1), PIECE + 1, "more than it can register" },
		{ *REQUEST(FAR + 1, 2 * PIECE), PIECE, "more than it can register" },
		{ *REQUEST(FAR, 2 * PIECE), SIZE_MAX, "more than it can register" },
		{ *REQUEST(FAR, SIZE_MAX), PAGE, "wraps round the address" },
		{ *REQUEST(UINTPTR_MAX - 2 * PIECE, 2 * PIECE), PAGE, "wraps round the address" },
		{ *REQUEST(FAR, 2 * PIECE, .access = 1 << 9), PAGE, "unknown rights" },
		{ *REQUEST(FAR, 2 * PIECE, .flags = 1 << 20), PAGE, "unknown flags" },
		{ *REQUEST(FAR, 2 * PIECE, .memory = REGCACHE_MEMORY_ANY), PAGE, "MEMORY_ANY" },
		{ *REQUEST(FAR, 2 * PIECE, .flags = REGCACHE_GET_KEEP | REGCACHE_GET_PRIVATE), PAGE,
		  "never shared" },
		{ *REQUEST(FAR, 2 * PIECE, .flags = REGCACHE_GET_DMABUF,
			   .fd_offset = UINT64_MAX - PIECE),
		  PAGE, "in the dmabuf" },
		{ { .addr = FAR, .len = PAGE }, PAGE, "size is not set" },
	};
	struct regcache_backend backend = limited(PIECE, 512);
	const struct regcache_region *region;
	struct regcache *cache;
	size_t count = 1;

	backend.access = REGCACHE_LOCAL_WRITE;
	cache = open_manual(backend, (struct regcache_config){ 0 });
	for (size_t i = 0; i < COUNT(cases); i++) {
		unsigned before = times_logged(cases[i].message);

		assert_int_equal(fail_to_get_pieces(cache, &cases[i].req, cases[i].unit), -EINVAL);
		assert_int_equal(times_logged(cases[i].message), before + 1);
	}
	assert_int_equal(
		fail_to_get_pieces(cache, REQUEST(FAR, 1, .access = REGCACHE_REMOTE_READ), 1),
		-EOPNOTSUPP);
	assert_int_equal(fail_to_get_pieces(NULL, REQUEST(FAR, 1), 1), -EINVAL);
	assert_int_equal(fail_to_get_pieces(cache, NULL, 1), -EINVAL);
	assert_int_equal(regcache_get_pieces(cache, REQUEST(FAR, 1), 1, NULL, &count), -EINVAL);
	assert_int_equal(regcache_get_pieces(cache, REQUEST(FAR, 1), 1, &region, NULL), -EINVAL);
	assert_int_equal(device.regs, 0);
	/* A range that fits one region needs no border. */
	assert_int_equal(cycle_pieces(cache, REQUEST(FAR, PIECE), SIZE_MAX), 1);
}

static void a_request_of_another_size_is_read_as_far_as_it_goes(void)
{
	struct regcache *cache = open_limited(0);
	struct {
		struct regcache_request req;
		uint64_t tail;
	} longer = { *REQUEST(FAR, 2 * PIECE, .flags = 1 << 20), 0 };

	longer.req.size = offsetof(struct regcache_request, access);
	assert_int_equal(cycle_pieces(cache, &longer.req, PAGE), 2);
	longer.req.flags = 0;
	longer.req.size = sizeof(longer);
	assert_int_equal(cycle_pieces(cache, &longer.req, PAGE), 2);
	longer.tail = 1;
	assert_int_equal(fail_to_get_pieces(cache, &longer.req, PAGE), -EINVAL);
}

static struct regcache *failing;
static const struct regcache_region *borrowed;

/* As another thread might, while the last piece is being registered. */
static void borrow_a_new_piece(const struct regcache_region *region)
{
	if (region->addr == FAR + 4 * PIECE && !borrowed)
		borrowed = must_get(failing, (void *)(FAR + 3 * PIECE), 1, 0);
}

static void a_failure_undoes_only_what_the_call_did(void)
{
	static const uint32_t flags[] = { 0, REGCACHE_LAZY_DEREG, REGCACHE_MERGE };

	for (size_t i = 0; i < COUNT(flags); i++) {
		const struct regcache_region *held, *idle;
		uint64_t idle_key;

		device = (struct device){ .capacity = 4, .when_full = -EIO };
		device.on_reg = borrow_a_new_piece;
		borrowed = NULL;
		failing = open_limited(flags[i]);
		held = must_get(failing, (void *)FAR, PIECE, 0);
		idle_key = cycle(failing, (void *)(FAR + 2 * PIECE), PIECE, 0);

		assert_int_equal(fail_to_get_pieces(failing, REQUEST(FAR, 6 * PIECE), PAGE), -EIO);
		assert_int_equal(device.regs, 4);
		assert_int_equal(device.live, 3);
		assert_true(key_is_valid(failing, held));
		assert_true(key_is_valid(failing, borrowed));
		idle = must_get(failing, (void *)(FAR + 2 * PIECE), PIECE, 0);
		assert_int_equal(idle->rkey, idle_key);
		regcache_put(failing, idle);
		regcache_put(failing, held);
		regcache_put(failing, borrowed);
		regcache_flush(failing, REGCACHE_FLUSH_DEAD);
		assert_int_equal(device.live, 2);
		assert_int_equal(regcache_close(failing), 0);
	}
}

static void a_full_device_gives_up_other_regions_and_never_a_piece(void)
{
	struct regcache *cache = open_limited(0);

	device = (struct device){ .capacity = 4, .when_full = -ENOSPC };
	cycle(cache, (void *)(FAR + 3 * PIECE), PIECE, 0);
	for (size_t i = 0; i < 3; i++)
		cycle(cache, (void *)(2 * FAR + i * PIECE), PIECE, 0);
	assert_int_equal(cycle_pieces(cache, REQUEST(FAR, 4 * PIECE), PAGE), 4);
	assert_int_equal(device.regs, 4 + 3);
	assert_int_equal(fail_to_get_pieces(cache, REQUEST(FAR, 5 * PIECE), PAGE), -ENOSPC);
	assert_int_equal(stats_of(cache).regions, 4);
	assert_int_equal(regcache_close(cache), 0);
}

static void find_gives_all_or_registers_nothing(void)
{
	const uint32_t gpu = REGCACHE_MEMORY(REGCACHE_MEMORY_CUDA, 1), find = REGCACHE_GET_FIND;
	struct regcache *cache = open_limited(0);

	cycle_pieces(cache, REQUEST(FAR, 2 * PIECE, .memory = gpu, .space = 7), PAGE);
	for (int any = 0; any < 2; any++) {
		struct regcache_request *req = REQUEST(FAR, 2 * PIECE, .flags = find, .space = 7,
						       .memory = any ? REGCACHE_MEMORY_ANY : gpu);

		assert_int_equal(cycle_pieces(cache, req, PAGE), 2);
		req->len++;
		assert_int_equal(fail_to_get_pieces(cache, req, PAGE), -ENOENT);
	}
	assert_int_equal(device.regs, 2);
	assert_int_equal(regcache_close(cache), 0);
}

static int reg_by_offset(void *ctx, const struct regcache_request *req,
			 struct regcache_region *region)
{
	assert_int_equal(req->fd, 9);
	assert_ptr_equal(req->arg, &device);
	region->iova = req->fd_offset;
	return device_backend(&device).reg(ctx, req, region);
}

static void private_pieces_are_exact_and_a_dmabufs_offset_advances(void)
{
	struct regcache_backend backend = limited(PIECE, 0);
	struct regcache *cache;

	backend.reg = reg_by_offset;
	cache = open_manual(backend, (struct regcache_config){ 0 });
	for (int dmabuf = 0; dmabuf < 2; dmabuf++) {
		struct got got = must_get_pieces(
			cache,
			REQUEST(FAR + 8, 7 * PAGE, .fd = 9, .fd_offset = MIB + 8, .arg = &device,
				.flags = dmabuf ? REGCACHE_GET_DMABUF : REGCACHE_GET_PRIVATE),
			3 * PAGE);

		assert_int_equal(got.count, 2);
		assert_int_equal(got.regions[0]->len, 3 * PAGE);
		assert_int_equal(got.regions[1]->addr, FAR + 8 + 3 * PAGE);
		assert_int_equal(got.regions[1]->len, 4 * PAGE);
		assert_int_equal(got.regions[1]->iova, MIB + 8 + 3 * PAGE);
		put_pieces(cache, &got);
		assert_int_equal(device.live, 0);
	}
}

static uint32_t space_is_the_choice(void *arg, uint64_t space, uint32_t memory)
{
	(void)arg;
	return memory == REGCACHE_MEMORY_CUDA ? 1 : (uint32_t)space;
}

static void a_pair_is_cut_for_the_members_that_it_chooses(void)
{
	const struct regcache_pair_config choosing = { .choose = space_is_the_choice };
	const struct regcache_backend members[] = { limited(PIECE, 0), limited(3 * PIECE, 0),
						    limited(0, 0) };
	static const size_t counts[] = { [1] = 6, 2, 6, 1, 6, 2, 6 };

	for (int nested = 0; nested < 2; nested++) {
		struct regcache_backend pair = pair_of(members, 3, choosing);
		struct regcache *cache;

		if (nested)
			pair = pair_of(&pair, 1, (struct regcache_pair_config){ 0 });
		cache = open_manual(pair, (struct regcache_config){ .align = 2 * MIB });
		for (uint64_t space = 1; space < COUNT(counts); space++)
			assert_int_equal(
				cycle_pieces(cache, REQUEST(FAR, 6 * PIECE, .space = space), PAGE),
				counts[space]);
		assert_int_equal(fail_to_get_pieces(cache, REQUEST(FAR, 6 * PIECE), PAGE), -ENODEV);

		cycle_pieces(cache, REQUEST(FAR, 6 * PIECE, .memory = REGCACHE_MEMORY_CUDA), PAGE);
		assert_int_equal(cycle_pieces(cache,
					      REQUEST(FAR, 6 * PIECE, .memory = REGCACHE_MEMORY_ANY,
						      .flags = REGCACHE_GET_FIND),
					      PAGE),
				 6);
		assert_int_equal(regcache_close(cache), 0);
	}
}

static size_t one_piece(void *ctx, uint64_t space, uint32_t memory)
{
	(void)ctx, (void)space, (void)memory;
	return PIECE;
}

static void no_piece_is_widened_beyond_the_limit_of_its_scope(void)
{
	struct regcache_backend backend = limited(0, 0);
	struct got got;

	backend.max_len_for = one_piece;
	got = must_get_pieces(
		open_manual(backend, (struct regcache_config){ .flags = REGCACHE_MERGE }),
		REQUEST(FAR + 100, 6 * PIECE), PAGE);
	assert_int_equal(got.count, 6);
	for (size_t i = 0; i < got.count; i++)
		assert_int_equal(got.regions[i]->len, PIECE);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(each_is_an_ordinary_kept_region, UNDER_ALL),
		SCENARIO(a_pool_in_a_memfd_is_kept_on_request, UNDER_AUTO),
		SCENARIO(a_hole_in_the_range_leaves_nothing_pinned, UNDER_AUTO),
		SCENARIO(hits_make_no_system_call, UNDER_AUTO),
		SCENARIO(they_are_the_fewest_whatever_the_alignments, UNDER_DEFAULT),
		SCENARIO(a_short_array_tells_the_number_needed, UNDER_DEFAULT),
		SCENARIO(bad_requests_are_refused_before_anything_is_registered, UNDER_DEFAULT),
		SCENARIO(a_request_of_another_size_is_read_as_far_as_it_goes, UNDER_DEFAULT),
		SCENARIO(a_failure_undoes_only_what_the_call_did, UNDER_DEFAULT),
		SCENARIO(a_full_device_gives_up_other_regions_and_never_a_piece, UNDER_DEFAULT),
		SCENARIO(find_gives_all_or_registers_nothing, UNDER_DEFAULT),
		SCENARIO(private_pieces_are_exact_and_a_dmabufs_offset_advances, UNDER_DEFAULT),
		SCENARIO(no_piece_is_widened_beyond_the_limit_of_its_scope, UNDER_DEFAULT),
		SCENARIO(a_pair_is_cut_for_the_members_that_it_chooses, UNDER_DEFAULT),
	};

	return run_scenarios(scenarios, COUNT(scenarios), argc, argv);
}
