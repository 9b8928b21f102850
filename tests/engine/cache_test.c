#include "base/codec.h"
#include "env/cache.h"
#include "support/random.h"
#include "support/test.h"

#include <pthread.h>

/* Each block begins with its number. */
static struct block *load(struct cache *cache, uint64_t number, size_t size,
			  enum cache_priority priority)
{
	struct cache_key key = { 1, number };
	struct block *block = cache_lookup(cache, key);
	struct block_memory memory;

	if (block)
		return block;

	memory = cache_allocate(cache, key, size);
	if (!memory.start)
		abort();
	store_le64(memory.start, number);
	if (cache_insert(cache, key, priority, memory, slice_of(memory.start, size), &block) < 0)
		abort();
	return block;
}

static void touch(struct cache *cache, uint64_t first, uint64_t count, enum cache_priority priority)
{
	for (uint64_t i = first; i < first + count; i++)
		block_unref(load(cache, i, 4096, priority));
}

static uint64_t count_cached(struct cache *cache, uint64_t first, uint64_t count)
{
	uint64_t cached = 0;

	for (uint64_t i = first; i < first + count; i++) {
		struct block *block = cache_peek(cache, (struct cache_key){ 1, i });

		cached += block != NULL;
		block_unref(block);
	}
	return cached;
}

static void stays_within_any_capacity(void **state)
{
	static const uint64_t capacities[] = { 0, 1, 200, 5000, 100 * KIB, 3 * MIB };
	struct random random = { 1 };
	struct cache_stats stats;
	struct cache *cache;

	for (size_t i = 0; i < ARRAY_SIZE(capacities); i++) {
		assert_ok(cache_new(capacities[i], &cache));
		for (int step = 0; step < 5000; step++) {
			uint64_t number = random_below(&random, 2000);
			struct block *block = load(cache, number, 8 + number * 4, step % 2);

			assert_int_equal(load_le64(block_bytes(block).data), number);
			block_unref(block);
			cache_stats(cache, &stats);
			assert_true(stats.bytes <= capacities[i]);
		}
		assert_int_equal(stats.hits + stats.misses, 5000);
		assert_true(capacities[i] < 100 * KIB || stats.bytes > capacities[i] / 2);
		cache_free(cache);
	}
}

static void a_scan_spares_reread_and_favoured_blocks(void **state)
{
	struct cache *cache;

	assert_ok(cache_new(MIB, &cache));
	touch(cache, 0, 60, CACHE_ORDINARY);
	touch(cache, 0, 60, CACHE_ORDINARY);
	touch(cache, 60, 60, CACHE_FAVOURED);
	touch(cache, 120, 60, CACHE_ORDINARY);
	touch(cache, 1000, 10000, CACHE_ORDINARY);
	assert_int_equal(count_cached(cache, 0, 120), 120);
	assert_int_equal(count_cached(cache, 120, 60), 0);
	cache_free(cache);
}

static void a_new_working_set_replaces_the_old(void **state)
{
	struct cache *cache;

	assert_ok(cache_new(MIB, &cache));
	touch(cache, 0, 300, CACHE_FAVOURED);
	for (int round = 0; round < 20; round++)
		touch(cache, 1000, 120, CACHE_ORDINARY);
	assert_true(count_cached(cache, 1000, 120) > 110);
	cache_free(cache);
}

static void probation_lasts_as_long_as_it_pays(void **state)
{
	struct cache *cache;

	/* After a long scan, a block is gone before eight others have come. */
	assert_ok(cache_new(400 * KIB, &cache));
	touch(cache, 0, 100, CACHE_FAVOURED);
	touch(cache, 1000, 1000, CACHE_ORDINARY);
	touch(cache, 100, 100, CACHE_FAVOURED);
	touch(cache, 2000, 8, CACHE_ORDINARY);
	assert_in_range(count_cached(cache, 2000, 8), 1, 3);

	for (uint64_t i = 3000; i < 3020; i++) {
		touch(cache, i, 1, CACHE_ORDINARY);
		touch(cache, i, 1, CACHE_ORDINARY);
	}
	touch(cache, 4000, 8, CACHE_ORDINARY);
	assert_int_equal(count_cached(cache, 4000, 8), 8);
	cache_free(cache);
}

static void a_full_cache_reuses_the_memory_that_it_evicts(void **state)
{
	struct block_memory memory;
	struct cache *cache;
	struct block *block;
	const uint8_t *evicted;

	assert_ok(cache_new(6 * KIB, &cache));
	block = load(cache, 1, 4000, CACHE_ORDINARY);
	evicted = block_bytes(block).data;
	block_unref(block);
	touch(cache, 2, 1, CACHE_ORDINARY);

	memory = cache_allocate(cache, (struct cache_key){ 1, 3 }, 4097);
	assert_true(memory.size >= 4097);
	assert_ptr_not_equal(memory.start, evicted);
	free(memory.start);

	memory = cache_allocate(cache, (struct cache_key){ 1, 3 }, 3900);
	assert_ptr_equal(memory.start, evicted);
	free(memory.start);
	cache_free(cache);
}

static void a_held_block_outlives_its_eviction(void **state)
{
	struct cache *cache;
	struct block *block;

	assert_ok(cache_new(64 * KIB, &cache));
	block = load(cache, 7, 4096, CACHE_ORDINARY);
	cache_erase(cache, (struct cache_key){ 1, 7 });
	assert_int_equal(count_cached(cache, 7, 1), 0);
	touch(cache, 100, 100, CACHE_ORDINARY);
	assert_int_equal(load_le64(block_bytes(block).data), 7);
	block_unref(block);
	cache_free(cache);
}

struct worker {
	pthread_t thread;
	struct cache *cache;
	struct random random;
	uint64_t wrong;
};

static void *work(void *context)
{
	struct worker *w = context;

	for (int i = 0; i < 100000; i++) {
		uint64_t number = random_below(&w->random, 64);
		struct block *block = load(w->cache, number, 64, i % 2);

		if (random_one_in(&w->random, 16))
			cache_erase(w->cache, (struct cache_key){ 1, number });
		w->wrong += load_le64(block_bytes(block).data) != number;
		block_unref(block);
	}
	return NULL;
}

static void racing_threads_get_the_blocks_that_they_ask_for(void **state)
{
	struct worker workers[4];
	struct cache *cache;

	assert_ok(cache_new(4 * KIB, &cache));
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
		workers[i] = (struct worker){ .cache = cache, .random = { i } };
		assert_ok(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
		assert_ok(pthread_join(workers[i].thread, NULL));
		assert_int_equal(workers[i].wrong, 0);
	}
	cache_free(cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stays_within_any_capacity),
		cmocka_unit_test(a_scan_spares_reread_and_favoured_blocks),
		cmocka_unit_test(a_new_working_set_replaces_the_old),
		cmocka_unit_test(probation_lasts_as_long_as_it_pays),
		cmocka_unit_test(a_full_cache_reuses_the_memory_that_it_evicts),
		cmocka_unit_test(a_held_block_outlives_its_eviction),
		cmocka_unit_test(racing_threads_get_the_blocks_that_they_ask_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
