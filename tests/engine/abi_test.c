/* What lets a program run against a later release of the shared library, or an earlier one. */
#include "lsm_check.h"
#include "lsm_convert.h"
#include "lsm_inspect.h"
#include "lsm_remote.h"
#include "store_fixture.h"

/* Programs have these built in. A new field takes its room from `reserved`. */
static void structs_keep_their_sizes(void **state)
{
#ifdef __LP64__
	assert_int_equal(sizeof(struct lsm_error), 512);
	assert_int_equal(sizeof(struct lsm_merge_operator), 48);
	assert_int_equal(sizeof(struct lsm_tree_options), 96);
	assert_int_equal(sizeof(struct lsm_environment), 32);
	assert_int_equal(sizeof(struct lsm_handover), 32);
	assert_int_equal(sizeof(struct lsm_options), 320);
	assert_int_equal(sizeof(struct lsm_value), 64);
	assert_int_equal(sizeof(struct lsm_key), 24);
	assert_int_equal(sizeof(struct lsm_iter_options), 96);
	assert_int_equal(sizeof(struct lsm_damage), 40);
	assert_int_equal(sizeof(struct lsm_write_options), 24);
	assert_int_equal(sizeof(struct lsm_snapshot_info), 312);
	assert_int_equal(sizeof(struct lsm_change), 32);
	assert_int_equal(sizeof(struct lsm_checkpoint_options), 80);
	assert_int_equal(sizeof(struct lsm_convert_options), 64);
	assert_int_equal(sizeof(struct lsm_rollback_options), 80);
	assert_int_equal(sizeof(struct lsm_space), 64);
	assert_int_equal(sizeof(struct lsm_stats), 608);
	assert_int_equal(sizeof(struct lsm_histogram), 1304);
	assert_int_equal(sizeof(struct lsm_affected), 72);
	assert_int_equal(sizeof(struct lsm_verify_options), 64);
	assert_int_equal(sizeof(struct lsm_verify_result), 144);
	assert_int_equal(sizeof(struct lsm_repair_options), 64);
	assert_int_equal(sizeof(struct lsm_repair_result), 64);
	assert_int_equal(sizeof(struct lsm_field), 40);
	assert_int_equal(sizeof(struct lsm_fact), 32);
	assert_int_equal(sizeof(struct lsm_inspector), 40);
	assert_int_equal(sizeof(struct lsm_object_tag), 128);
	assert_int_equal(sizeof(struct lsm_object_info), 16);
	assert_int_equal(sizeof(struct lsm_object_traffic), 24);
	assert_int_equal(sizeof(struct lsm_objects), 16);
	assert_int_equal(sizeof(struct lsm_objects_ops), 128);
	assert_int_equal(sizeof(struct lsm_transfer_options), 56);
	assert_int_equal(sizeof(struct lsm_transfer_result), 96);
	assert_int_equal(sizeof(struct lsm_pull_options), 96);
	assert_int_equal(sizeof(struct lsm_remote_status), 696);
	assert_int_equal(sizeof(struct lsm_remote_options), 184);
	assert_int_equal(sizeof(struct lsm_remote_info), 4136);
	assert_int_equal(sizeof(struct lsm_bucket_options), 64);
#else
	assert_int_equal(sizeof(struct lsm_space), 64);
	assert_int_equal(sizeof(struct lsm_snapshot_info), 312);
#endif
}

static void a_store_option_of_a_later_release_is_refused(void **state)
{
	struct lsm_merge_operator merge = lsm_merge_add64;
	struct lsm_tree_options tree = { .name = "only", .merge = &merge };
	struct lsm_remote_options remote;
	struct lsm_options options;
	uint64_t *words[] = { options.reserved, tree.reserved, merge.reserved, remote.reserved };

	lsm_remote_options_init(&remote);
	lsm_options_init(&options);
	options.trees = &tree;
	options.tree_count = 1;
	options.remote = &remote;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		assert_ok(lsm_options_check(&options, NULL));
		words[i][1] = 1;
		assert_int_equal(lsm_options_check(&options, NULL), -EINVAL);
		words[i][1] = 0;
	}
}

static void a_call_option_of_a_later_release_is_refused(void **state)
{
	const struct lsm_write_options write = { .reserved[0] = 1 };
	const struct lsm_iter_options scan = { .reserved[1] = 1 };
	const struct lsm_verify_options verify = { .reserved[1] = 1 };
	const struct lsm_repair_options repair = { .reserved[1] = 1 };
	const struct lsm_inspector inspector = { .reserved[0] = 1 };
	struct store_fixture *f = *state;
	struct lsm_iter *iter = NULL;

	assert_int_equal(lsm_put(f->db, 0, "k", 1, "v", 1, &write), -EINVAL);
	assert_int_equal(lsm_iter_new(f->db, 0, &scan, &iter), -EINVAL);
	assert_int_equal(lsm_scrub(f->db, &verify, NULL), -EINVAL);
	assert_int_equal(lsm_inspect_key(f->db, 0, "k", 1, &inspector), -EINVAL);
	assert_ok(lsm_close(TAKE(f->db)));
	assert_int_equal(lsm_verify(NULL, &f->options, &verify, NULL, NULL), -EINVAL);
	assert_int_equal(lsm_repair(NULL, &f->options, &repair, NULL, NULL), -EINVAL);
}

static void results_of_a_later_release_read_as_zero(void **state)
{
	struct lsm_snapshot_info info = { .reserved[1] = 1 };
	struct lsm_verify_result result = { .reserved[1] = 1 };
	struct lsm_space space = { .reserved[1] = 1 };
	struct lsm_stats stats = { .reserved[1] = 1 };
	struct store_fixture *f = *state;

	assert_ok(lsm_snapshot_create(f->db, "now", &info));
	assert_ok(lsm_scrub(f->db, NULL, &result));
	assert_ok(lsm_space(f->db, &space));
	lsm_stats(f->db, &stats);
	assert_int_equal(
		info.reserved[1] | result.reserved[1] | space.reserved[1] | stats.reserved[1], 0);
}

static int merge_to_context(void *context, const void *older, size_t older_size, const void *newer,
			    size_t newer_size, void *result)
{
	memcpy(result, context, 1);
	return 1;
}

static void a_merge_operator_gets_its_context(void **state)
{
	static char mark = '!';
	static const struct lsm_merge_operator merge = { "mark", merge_to_context,
							 .context = &mark };
	static const struct lsm_tree_options trees[] = {
		{ .name = "only", .merge = &lsm_merge_add64 },
		{ .name = "marks", .merge = &merge },
	};
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct store_fixture *f = *state;
	struct lsm_batch *batch = NULL;

	f->options.trees = trees;
	f->options.tree_count = ARRAY_SIZE(trees);
	store_reopen(f);
	assert_ok(lsm_batch_new(f->db, &batch));
	lsm_batch_merge(batch, 1, "k", 1, "a", 1);
	lsm_batch_merge(batch, 1, "k", 1, "b", 1);
	assert_ok(lsm_write(f->db, batch, NULL));
	lsm_batch_free(batch);
	assert_int_equal(lsm_get(f->db, NULL, 1, "k", 1, &value), 1);
	assert_memory_equal(value.data, "!", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(structs_keep_their_sizes),
		cmocka_unit_test(a_store_option_of_a_later_release_is_refused),
		store_test(a_call_option_of_a_later_release_is_refused),
		store_test(results_of_a_later_release_read_as_zero),
		store_test(a_merge_operator_gets_its_context),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
