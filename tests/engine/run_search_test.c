#include "version/version.h"

#include "support/random.h"
#include "support/test.h"

#define BOUNDS_MAX 40
#define KEY_SIZE_MAX 24
#define ROUNDS 300
#define SEARCHES 300

struct key {
	uint8_t bytes[KEY_SIZE_MAX];
	size_t size;
};

static struct slice key_slice(const struct key *key)
{
	return slice_of(key->bytes, key->size);
}

static int compare_keys(const void *a, const void *b)
{
	return slice_compare(key_slice(a), key_slice(b));
}

/* Of few byte values, so that heads tie, look like padding, and are the highest there is. */
static struct key key_like(struct random *random, const struct key *model, size_t shared_min)
{
	static const uint8_t values[] = { 0, 0, 1, 0xff, 0xff, 0xff };
	struct key key = *model;
	size_t shared = shared_min + random_below(random, model->size - shared_min + 1);

	key.size = shared + random_below(random, KEY_SIZE_MAX - shared + 1);
	for (size_t i = shared; i < key.size; i++)
		key.bytes[i] = values[random_below(random, ARRAY_SIZE(values))];
	return key;
}

/* One run, with a table between each two of the sorted bounds that differ. */
static struct version *version_between(struct file_set *files, const struct key *bounds,
				       size_t count)
{
	struct placed_table tables[BOUNDS_MAX] = { 0 };
	struct version_change change = { .added = tables };
	struct version *version;

	for (size_t i = 1; i < count; i++) {
		CLEANUP(store_file_unrefp) struct store_file *file = NULL;
		struct table_info info = {
			.identity = { FILE_TABLE, .number = i },
			.summary = { key_slice(&bounds[i - 1]), .end = key_slice(&bounds[i]) },
		};

		if (slice_equal(info.summary.start, info.summary.end))
			continue;
		assert_ok(store_file_new(files, &info.identity, 0, &file));
		assert_ok(
			table_handle_new(file, NULL, &info, &tables[change.added_count++].handle));
	}
	assert_ok(version_new(NULL, &change, &version));
	for (size_t i = 0; i < change.added_count; i++)
		table_handle_unref(tables[i].handle);
	return version;
}

static void check_search(const struct run *run, struct slice key)
{
	size_t ended = 0;

	while (ended < run->count &&
	       slice_compare(run->tables[ended].handle->summary.end, key) <= 0)
		ended++;
	assert_int_equal(run_search(run, key), ended);
}

static void check_searches(struct random *random, const struct run *run, const struct key *bounds,
			   size_t count)
{
	for (size_t i = 0; i < SEARCHES; i++) {
		const struct key *bound = &bounds[random_below(random, count)];
		struct key near = key_like(random, bound, 0);
		struct run part =
			run_overlap(run, (struct key_range){ key_slice(&near), key_slice(bound) });

		check_search(run, key_slice(bound));
		check_search(run, key_slice(&near));
		check_search(&part, key_slice(&bounds[random_below(random, count)]));
	}
	check_search(run, slice_of(NULL, 0));
}

static void agrees_with_a_walk_over_the_tables(void **state)
{
	struct random random = { 1 };
	struct file_set *files;

	assert_ok(file_set_new(NULL, NULL, 1, &files));
	for (size_t round = 0; round < ROUNDS; round++) {
		struct key model = key_like(&random, &(struct key){ 0 }, 0), bounds[BOUNDS_MAX];
		size_t count = 2 + random_below(&random, BOUNDS_MAX - 1);
		size_t shared = random_below(&random, model.size + 1);
		CLEANUP(version_unrefp) struct version *version = NULL;

		for (size_t i = 0; i < count; i++)
			bounds[i] = key_like(&random, &model, shared);
		qsort(bounds, count, sizeof(*bounds), compare_keys);
		version = version_between(files, bounds, count);
		if (version->table_count > 0)
			check_searches(&random, version->runs, bounds, count);
	}
	file_set_free(files);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_walk_over_the_tables),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
