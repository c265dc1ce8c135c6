/* SPDX-License-Identifier: BSD-2-Clause */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

#include "core/invalidate.h"
#include "rig.h"

#define THREADS 6
#define BUFFERS 48

static struct rig *rig;
static atomic_int faults;

static void run_threads(size_t count, void *(*run)(void *arg))
{
	static pthread_t threads[RGC_THREAD_NUMBERS + 40];
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 2 * MIB);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(pthread_create(&threads[i], &small, run, (void *)i), 0);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	pthread_attr_destroy(&small);
	assert_int_equal(faults, 0);
}

/* A backend whose reg() of buffer 0 waits to be let go. */
static sem_t entered, let_go;

static int slow_reg(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	if (req->addr == (uintptr_t)buffer(0) && !req->access) {
		sem_post(&entered);
		sem_wait(&let_go);
	}
	return counting_backend(ctx).reg(ctx, req, region);
}

static void *get_first_buffer(void *arg)
{
	const struct regcache_region *region;

	if (regcache_get(rig->cache, buffer(0), PAGE, 0, &region))
		faults++;
	else
		regcache_put(rig->cache, region);
	return arg;
}

static pthread_t start_slow_miss(void **state)
{
	pthread_t thread;

	sem_init(&entered, 0, 0);
	sem_init(&let_go, 0, 0);
	rig = *state;
	rig->backend.reg = slow_reg;
	rig_open(rig);
	assert_int_equal(pthread_create(&thread, NULL, get_first_buffer, NULL), 0);
	sem_wait(&entered);
	return thread;
}

static size_t count_waiters(struct regcache *cache)
{
	size_t count = 0;

	rgc_cache_lock(cache);
	for (struct rgc_waiter *waiter = cache->pending->waiters; waiter; waiter = waiter->next)
		count++;
	rgc_cache_unlock(cache);
	return count;
}

static void threads_that_miss_together_cause_one_registration(void **state)
{
	pthread_t threads[THREADS] = { start_slow_miss(state) };

	for (size_t i = 1; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, get_first_buffer, NULL), 0);
	while (count_waiters(rig->cache) < THREADS - 1 && sem_trywait(&entered))
		sched_yield();
	for (size_t i = 0; i < THREADS; i++)
		sem_post(&let_go);
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(rig->counter.regs, 1);
	assert_int_equal(stats_of(rig->cache).hits, THREADS - 1);
}

static void a_change_during_a_registration_keeps_it_out_and_others_do_not_wait(void **state)
{
	pthread_t thread = start_slow_miss(state);

	assert_true(!hits(rig, 1) && hits(rig, 1));
	assert_int_equal(regcache_close(rig->cache), -EBUSY);
	regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(0), 1);
	sem_post(&let_go);
	pthread_join(thread, NULL);
	assert_int_equal(rig->counter.deregs, 1);
	assert_int_equal(stats_of(rig->cache).unwatched_changing, 1);
}

static void hits_need_no_lock(void **state)
{
	struct regcache_request other = { sizeof(other), (uintptr_t)buffer(1), 1, .space = 7 };
	const struct regcache_region *region;

	rig = *state;
	rig->config.align = 1;
	rig->config.max_bytes = SIZE_MAX;
	rig->config.flags = REGCACHE_EXACT_ACCESS;
	rig_open(rig);
	/* Buffers in one page, two sets of rights, a huge region and another space. */
	for (int locked = 0; locked < 2; locked++) {
		if (locked)
			rgc_cache_lock(rig->cache);
		for (size_t i = 0; i < 200; i++)
			cycle(rig->cache, buffer(0) + 5 * i, 5, 0);
		cycle(rig->cache, buffer(1), PAGE, REGCACHE_REMOTE_READ);
		cycle(rig->cache, buffer(1), PAGE, REGCACHE_REMOTE_WRITE);
		cycle(rig->cache, buffer(2), GIB, 0);
		assert_int_equal(regcache_get_ex(rig->cache, &other, &region), 0);
		regcache_put(rig->cache, region);
	}
	rgc_cache_unlock(rig->cache);
	assert_int_equal(stats_of(rig->cache).hits, 204);
}

static const struct regcache_region *by_key(const struct regcache_region *like)
{
	const struct regcache_region *found = NULL;

	regcache_get_key(rig->cache, like->rkey, like->iova, like->len, like->access, &found);
	return found;
}

static void *get_keys_under_anothers_lock(void *arg)
{
	const struct regcache_region *const *regions = arg;

	regcache_put(rig->cache, by_key(regions[0]));
	sem_post(&entered);
	sem_wait(&let_go);
	for (; *regions; regions++) {
		faults += by_key(*regions) != *regions;
		regcache_put(rig->cache, *regions);
	}
	return NULL;
}

static int reg_with_few_keys(void *ctx, const struct regcache_request *req,
			     struct regcache_region *region)
{
	int err = counting_backend(ctx).reg(ctx, req, region);

	region->rkey = region->rkey % 1000 * (region->rkey % 1000);
	return err;
}

/* The table grows meanwhile, keys share buckets, and regions share keys. */
static void gets_by_key_need_no_lock_and_are_not_counted_as_hits(void **state)
{
	static const struct regcache_region *regions[3001];
	pthread_t thread;

	sem_init(&entered, 0, 0);
	sem_init(&let_go, 0, 0);
	rig = *state;
	rig->backend.reg = reg_with_few_keys;
	rig->config.max_regions = rig->config.max_bytes = SIZE_MAX;
	rig_open(rig);
	for (size_t i = 0; i < COUNT(regions) - 1; i++) {
		regions[i] = get(rig->cache, buffer(i), PAGE, REGCACHE_REMOTE_READ);
		regcache_put(rig->cache, regions[i]);
		if (i == 0) {
			assert_int_equal(pthread_create(&thread, NULL, get_keys_under_anothers_lock,
							regions),
					 0);
			sem_wait(&entered);
		}
	}
	rgc_cache_lock(rig->cache);
	sem_post(&let_go);
	pthread_join(thread, NULL);
	rgc_cache_unlock(rig->cache);
	assert_int_equal(faults, 0);
	assert_int_equal(stats_of(rig->cache).hits, 0);
}

#define GROWN 5000

static void *get_first_key_until_the_last_exists(void *arg)
{
	const struct regcache_region *held = arg;

	do {
		faults += by_key(held) != held;
		regcache_put(rig->cache, held);
	} while (atomic_load_explicit(&rig->counter.regs, memory_order_relaxed) < GROWN);
	return NULL;
}

static int reg_with_one_key(void *ctx, const struct regcache_request *req,
			    struct regcache_region *region)
{
	int err = counting_backend(ctx).reg(ctx, req, region);

	region->rkey = 1;
	return err;
}

/* The table is rebuilt, and the one tree rebalanced, under the reader. */
static void a_key_is_always_found_while_the_cache_grows(void **state)
{
	const struct regcache_region *held;
	pthread_t thread;

	rig = *state;
	rig->backend.reg = reg_with_one_key;
	rig->config.max_regions = rig->config.max_bytes = SIZE_MAX;
	held = get(rig_open(rig), buffer(0), PAGE, 0);
	assert_int_equal(
		pthread_create(&thread, NULL, get_first_key_until_the_last_exists, (void *)held),
		0);
	for (size_t i = 1; i < GROWN; i++)
		hits(rig, i);
	pthread_join(thread, NULL);
	assert_int_equal(faults, 0);
	regcache_put(rig->cache, held);
}

/* A reader may be stopped at any point, and go on in the table that it had found. */
static void an_outgrown_table_of_keys_stays_readable(void **state)
{
	const struct regcache_region *held;
	const struct rgc_tree *first;

	rig = *state;
	rig->config.max_regions = rig->config.max_bytes = SIZE_MAX;
	held = get(rig_open(rig), buffer(0), PAGE, 0);
	regcache_put(rig->cache, by_key(held));
	first = rgc_keys_bucket(&rig->cache->keys, held->rkey);
	for (size_t i = 1; rgc_keys_bucket(&rig->cache->keys, held->rkey) == first; i++)
		hits(rig, i);
	assert_null(first->root);
	regcache_put(rig->cache, held);
}

static void a_get_by_key_heeds_an_event_that_is_still_queued(void **state)
{
	const struct regcache_region *held;

	rig = *state;
	held = get(rig_open(rig), buffer(0), PAGE, 0);
	regcache_put(rig->cache, by_key(held));
	rgc_cache_lock(rig->cache);
	regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(0), 1);
	rgc_unlock(&rig->cache->events.lock); /* without applying it */
	assert_null(by_key(held));
	regcache_put(rig->cache, held);
}

/* This is what a reader finds if the entry is reused between its guess and its hold. */
static void a_get_by_key_checks_the_region_that_it_has_come_to_hold(void **state)
{
	const struct regcache_region *held;
	struct rgc_keyed_node *node, truth;
	struct regcache_region former[3];

	rig = *state;
	held = get(rig_open(rig), buffer(0), PAGE, 0);
	regcache_put(rig->cache, by_key(held));
	node = (struct rgc_keyed_node *)rgc_node_of(rgc_entry_of(held), RGC_BY_RKEY);
	truth = *node;
	former[0] = former[1] = former[2] = *held;
	former[0].len++;
	former[1].access = REGCACHE_REMOTE_WRITE;
	do
		former[2].rkey++;
	while (rgc_keys_bucket(&rig->cache->keys, former[2].rkey)->root != &node->node);
	for (size_t i = 0; i < COUNT(former); i++) {
		node->major = former[i].rkey;
		node->node.minor = former[i].access;
		node->node.end = former[i].iova + former[i].len;
		/* The search under the lock trusts the node, but its max_end turns that away. */
		node->node.max_end = 0;
		assert_null(by_key(&former[i]));
	}
	*node = truth;
	regcache_put(rig->cache, held);
}

#define QUEUE_ROOM (RGC_EVENT_QUEUE_SLOTS + RGC_EVENT_QUEUE_SPARE_SLOTS)

static void tell(bool by_owner, size_t number)
{
	if (by_owner)
		regcache_invalidate(rig->cache, 0, (uintptr_t)buffer(number), 1);
	else
		regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(number), 1);
}

/* Holds buffers 1 to 3, and while the lock is taken tells of `flood` others and then of 1 and 3. */
static void flood_and_check(size_t flood, bool by_owner, const bool keyed[3], bool middle_hits)
{
	const struct regcache_region *held[3], *found;

	rig_open(rig);
	for (size_t i = 0; i < 3; i++)
		held[i] = get(rig->cache, buffer(i + 1), PAGE, 0);
	hits(rig, 4);
	rgc_cache_lock(rig->cache);
	while (flood--)
		tell(by_owner, 0);
	tell(by_owner, 1);
	tell(by_owner, 3);
	rgc_unlock(&rig->cache->events.lock); /* without applying them */
	assert_false(hits(rig, 1) || hits(rig, 3));
	assert_int_equal(hits(rig, 2), middle_hits);
	assert_true(hits(rig, 4));
	for (size_t i = 0; i < 3; i++) {
		found = NULL;
		regcache_get_key(rig->cache, held[i]->rkey, held[i]->iova, 1, 0, &found);
		assert_ptr_equal(found, keyed[i] ? held[i] : NULL);
		regcache_put(rig->cache, found);
		regcache_put(rig->cache, held[i]);
	}
}

static void a_flood_of_events_ends_exactly_the_keys_that_it_names(void **state)
{
	rig = *state;
	flood_and_check(RGC_EVENT_QUEUE_SLOTS - 1, true, (bool[]){ false, true, false }, true);
	flood_and_check(QUEUE_ROOM - 2, false, (bool[]){ false, true, false }, true);
}

static void lost_page_changes_stop_hits_between_them_and_end_no_key(void **state)
{
	rig = *state;
	flood_and_check(QUEUE_ROOM, false, (bool[]){ true, true, true }, false);
}

static void a_lost_invalidation_still_ends_its_keys(void **state)
{
	rig = *state;
	flood_and_check(QUEUE_ROOM, true, (bool[]){ false, false, false }, false);
}

/* Each registration remembers how often its buffer had changed, and counts its users. */
struct pin {
	uint64_t changes;
	atomic_int users;
	atomic_bool registered;
};

static _Atomic uint64_t changes_begun[BUFFERS], changes_reported[BUFFERS];
static _Atomic uint64_t last_keys[BUFFERS];
static const struct regcache_region *_Atomic passed_on;

static size_t number_of(const struct regcache_region *region)
{
	return (region->addr - (uintptr_t)buffer(0)) / (uintptr_t)(buffer(1) - buffer(0));
}

static int pin(void *ctx, const struct regcache_request *req, struct regcache_region *region)
{
	struct pin *data = regcache_region_data(region);

	data->changes = changes_begun[number_of(region)];
	data->registered = true;
	return counting_backend(ctx).reg(ctx, req, region);
}

static int unpin(void *ctx, struct regcache_region *region)
{
	struct pin *data = regcache_region_data(region);

	faults += data->users || !atomic_exchange(&data->registered, false);
	return counting_backend(ctx).dereg(ctx, region);
}

static void let_go_of(const struct regcache_region *region, bool retire)
{
	struct pin *data = regcache_region_data(region);

	faults += !data->registered;
	data->users--;
	if (retire)
		regcache_retire(rig->cache, region);
	else
		regcache_put(rig->cache, region);
}

static void use(size_t number, uint64_t dice)
{
	uint64_t reported = changes_reported[number];
	const struct regcache_region *region;
	struct pin *data;

	if (dice % 3 == 0) {
		uint64_t key = last_keys[number];

		if (regcache_get_key(rig->cache, key, (uintptr_t)buffer(number), PAGE, 0, &region))
			return;
		faults += region->rkey != key;
		/* A miss that met a change is not kept, but its holder may use its key. */
		if (rgc_entry_of(region)->state & RGC_UNBIASED)
			reported = 0;
	} else if (regcache_get(rig->cache, buffer(number), PAGE, dice & 1, &region)) {
		faults++;
		return;
	}
	last_keys[number] = region->rkey;
	data = regcache_region_data(region);
	data->users++;
	faults += number_of(region) != number || data->changes < reported;
	if (dice % 8 < 2)
		region = atomic_exchange(&passed_on, region);
	if (region)
		let_go_of(region, dice % 509 == 0);
}

static void *churn(void *arg)
{
	uint64_t random = 1 + (uintptr_t)arg;

	for (int i = 0; i < 100000; i++) {
		uint64_t dice = next_random(&random) >> 8;
		size_t number = dice % (dice >> 50 ? 4 : BUFFERS);

		dice >>= 16;
		if (dice % 32 == 31) {
			/* Each buffer has one changer, so its two counts stay in step. */
			number = (number + dice / 32 % 2 * 24) / THREADS * THREADS % BUFFERS +
				 (uintptr_t)arg;
			changes_begun[number]++;
			regcache_monitor_notify(rig->config.monitor, (uintptr_t)buffer(number), 1);
			changes_reported[number]++;
		} else if (dice % 1021 == 0) {
			regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE);
		} else {
			use(dice % 5 ? number : dice / 5 % BUFFERS, dice >> 5);
		}
	}
	return NULL;
}

static void racing_gets_puts_evictions_and_changes_never_yield_a_stale_or_dead_region(void **state)
{
	static const uint32_t flags[] = { 0, 0, REGCACHE_NO_IDLE };
	static const size_t limits[] = { SIZE_MAX, 3, SIZE_MAX };

	rig = *state;
	rig->config.log = NULL;
	rig->backend.reg = pin;
	rig->backend.dereg = unpin;
	rig->backend.data_size = sizeof(struct pin);
	rig->backend.flags = REGCACHE_BACKEND_ANY_THREAD;
	for (size_t i = 0; i < COUNT(flags); i++) {
		rig->config.flags = flags[i];
		rig->config.max_regions = limits[i];
		rig_open(rig);
		run_threads(THREADS, churn);
		let_go_of(atomic_exchange(&passed_on, NULL), false);
		assert_true(stats_of(rig->cache).hits > 1000);
	}
}

static pthread_barrier_t all_hold;

static void *hold_and_leave(void *arg)
{
	const struct regcache_region *region;

	faults += regcache_get(rig->cache, buffer(0), PAGE, 0, &region) != 0;
	pthread_barrier_wait(&all_hold);
	return arg;
}

static void holds_outlive_their_threads_however_many_there_are(void **state)
{
	const size_t count = RGC_THREAD_NUMBERS + 20;
	const struct regcache_region *region;

	rig = *state;
	region = get(rig_open(rig), buffer(0), PAGE, 0);
	pthread_barrier_init(&all_hold, NULL, (unsigned)count);
	run_threads(count, hold_and_leave);
	assert_int_equal(stats_of(rig->cache).hits, count);
	for (size_t i = 0; i < count; i++)
		regcache_put(rig->cache, region);
	assert_int_equal(regcache_flush(rig->cache, REGCACHE_FLUSH_IDLE), 0);
	assert_int_equal(regcache_retire(rig->cache, region), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(threads_that_miss_together_cause_one_registration),
		RIG_TEST(a_change_during_a_registration_keeps_it_out_and_others_do_not_wait),
		RIG_TEST(hits_need_no_lock),
		RIG_TEST(gets_by_key_need_no_lock_and_are_not_counted_as_hits),
		RIG_TEST(a_key_is_always_found_while_the_cache_grows),
		RIG_TEST(an_outgrown_table_of_keys_stays_readable),
		RIG_TEST(a_get_by_key_heeds_an_event_that_is_still_queued),
		RIG_TEST(a_get_by_key_checks_the_region_that_it_has_come_to_hold),
		RIG_TEST(a_flood_of_events_ends_exactly_the_keys_that_it_names),
		RIG_TEST(lost_page_changes_stop_hits_between_them_and_end_no_key),
		RIG_TEST(a_lost_invalidation_still_ends_its_keys),
		RIG_TEST(racing_gets_puts_evictions_and_changes_never_yield_a_stale_or_dead_region),
		RIG_TEST(holds_outlive_their_threads_however_many_there_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
