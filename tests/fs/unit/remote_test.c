/* A file system with a remote: what this layer adds to the engine's work. */
#include "fixture.h"
#include "fs_check.h"
#include "fs_inspect.h"
#include "fs_snapshot.h"
#include "support/memory_objects.h"
#include "support/random.h"
#include "support/tmpdir.h"

#define PIECE (64 * KIB)
#define PIECES 80

struct scene {
	struct fixture f;
	struct server *server;
	struct lsm_remote_options remote;
	uint64_t file;
};

static void fill_piece(uint64_t number, uint8_t piece[PIECE])
{
	random_fill(&(struct random){ number }, piece, PIECE);
}

/* With a file of five times its local size. */
static int setup(void **state)
{
	struct scene *s = *state = calloc(1, sizeof(*s));

	assert_non_null(s);
	s->server = server_new();
	lsm_remote_options_init(&s->remote);
	s->remote.objects = client_new(s->server, "s3://bucket");
	s->remote.push = true;
	s->remote.local_size = MIB;
	fs_options_init(&s->f.options);
	s->f.options.lsm.create = s->f.options.lsm.manual = true;
	s->f.options.lsm.storage = memory_new();
	s->f.options.lsm.remote = &s->remote;
	fixture_open(&s->f);

	s->file = make(s->f.fs, FS_ROOT_INO, "file", S_IFREG | 0644);
	for (uint64_t i = 0; i < PIECES; i++) {
		uint8_t piece[PIECE];

		fill_piece(i, piece);
		assert_int_equal(fs_write(s->f.fs, &root, s->file, i * PIECE, PIECE, piece), PIECE);
	}
	return 0;
}

static int teardown(void **state)
{
	struct scene *s = *state;

	fixture_close(&s->f);
	storage_free(s->f.options.lsm.storage);
	client_free(s->remote.objects);
	server_free(s->server);
	free(s);
	return 0;
}

static void expect_file(struct fs *fs)
{
	uint64_t file = find(fs, FS_ROOT_INO, "file");

	for (uint64_t i = 0; i < PIECES; i++) {
		uint8_t piece[PIECE], expected[PIECE];

		fill_piece(i, expected);
		assert_int_equal(fs_read(fs, file, i * PIECE, PIECE, piece), PIECE);
		assert_memory_equal(piece, expected, PIECE);
	}
}

static void evicted_data_gives_eio_only_while_the_server_is_down(void **state)
{
	struct scene *s = *state;
	uint8_t piece[PIECE] = { 0 };
	struct statvfs space;

	assert_ok(fs_statfs(s->f.fs, &space));
	assert_true(space.f_bavail * space.f_frsize > 1024 * GIB);
	fixture_close(&s->f);
	client_set_fate(s->remote.objects, FATE_FAILS);
	fixture_open(&s->f);
	assert_int_equal(fs_read(s->f.fs, s->file, 0, PIECE, piece), -EIO);
	assert_int_equal(fs_write(s->f.fs, &root, make(s->f.fs, FS_ROOT_INO, "new", S_IFREG), 0,
				  PIECE, piece),
			 PIECE);
	assert_ok(fs_sync(s->f.fs));

	client_set_fate(s->remote.objects, FATE_WORKS);
	expect_file(s->f.fs);
}

static void a_check_tells_evicted_from_lost(void **state)
{
	struct scene *s = *state;
	struct fs_check_options options = { s->f.options.lsm, .repair = FS_REPAIR_ALL };
	struct fs_check_result result;
	struct lsm_error error;

	fixture_close(&s->f);
	assert_ok(fs_check("store", &options, &result, NULL));
	assert_true(result.problems == 0 && result.evicted_files > 0 && result.unread_files == 0);
	options.store.remote = NULL;
	assert_ok(fs_check("store", &options, &result, NULL));
	assert_true(result.problems + result.repairs == 0 && result.unread_files > 0);

	options.repair = FS_REPAIR_NONE;
	assert_ok(lsm_bucket_open(s->remote.objects, NULL, &options.store.storage, NULL, NULL));
	assert_ok(fs_check("s3://bucket", &options, &result, NULL));
	assert_true(result.problems == 0 && result.bytes == PIECES * PIECE);
	lsm_bucket_free(options.store.storage);

	s->f.options.lsm.remote = NULL;
	assert_int_equal(fs_open("store", &s->f.options, &s->f.fs, &error), -EREMOTE);
	assert_non_null(strstr(error.message, "s3://bucket"));
}

static void a_pulled_snapshot_uses_no_inode_number_again(void **state)
{
	struct scene *s = *state;
	struct fixture twin = { s->f.options, NULL };
	uint64_t last = 0;

	assert_ok(fs_snapshot_create(s->f.fs, "then", NULL));
	for (uint64_t i = 0; i < 5; i++)
		last = make(s->f.fs, FS_ROOT_INO, numbered(i).text, S_IFREG);
	fixture_close(&s->f);

	twin.options.lsm.remote = NULL;
	twin.options.lsm.storage = memory_new();
	assert_ok(fs_pull(s->remote.objects, NULL, &twin.options,
			  (struct lsm_pull_options){ .snapshot = "then" }, NULL, NULL));
	fixture_open(&twin);
	expect_file(twin.fs);
	assert_int_equal(find(twin.fs, FS_ROOT_INO, "n0"), 0);
	assert_true(make(twin.fs, FS_ROOT_INO, "new", S_IFREG) > last);
	fixture_close(&twin);
	storage_free(twin.options.lsm.storage);

	assert_ok(fs_rollback("store", &s->f.options,
			      (struct lsm_rollback_options){ .snapshot = "then" }, NULL));
}

static void note_problem(void *context, const struct fs_extract_problem *problem)
{
	assert_int_equal(problem->error, -EREMOTEIO);
}

static void an_extraction_says_what_is_out_of_reach(void **state)
{
	CLEANUP(tmpdir_remove) struct tmpdir dir = tmpdir_make();
	struct scene *s = *state;
	struct fs_source source = { fs_store(s->f.fs), NULL };
	uint64_t before = client_traffic(s->remote.objects).requests;
	struct fs_extract_totals totals;
	struct fs_resolved found;

	client_set_fate(s->remote.objects, FATE_FAILS);
	assert_ok(fs_resolve(source, "/file", &found));
	assert_ok(fs_extract(source, "/file", &found, tmpdir_join(&dir, "copy").path,
			     &(struct fs_extract_options){ .on_problem = note_problem }, &totals));
	assert_int_equal(totals.problems, 1);
	assert_int_equal(client_traffic(s->remote.objects).requests - before, 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(evicted_data_gives_eio_only_while_the_server_is_down),
		TEST(a_check_tells_evicted_from_lost),
		TEST(a_pulled_snapshot_uses_no_inode_number_again),
		TEST(an_extraction_says_what_is_out_of_reach),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
