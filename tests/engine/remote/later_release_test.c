/* Remotes that a later release wrote: COMPATIBILITY in lsmfs-format(5). */
#include "site.h"

#include "remote/head.h"
#include "remote/remote_state.h"
#include "support/edits.h"

#define STEPS 50

static struct site *pushed_site(struct server *server)
{
	struct site *site = site_started(server, 0);

	site_write(site, STEPS);
	assert_ok(site_push(site, false));
	return site;
}

static void add_to_head(struct site *site, struct slice item)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(head_release) struct head head = { 0 };

	assert_ok(head_fetch(site->client, NULL, &head, NULL, NULL));
	buffer_append(&head.state, item);
	assert_ok(head_encode(&head, NULL, &bytes));
	server_put(site->server, HEAD_NAME, buffer_slice(&bytes));
}

static void reseal(struct buffer *envelope, uint32_t version, const char *field)
{
	store_le32(envelope->data + ENVELOPE_MAGIC_SIZE, version);
	envelope->size -= CHECKSUM_SIZE;
	buffer_append(envelope, slice_of_string(field));
	assert_ok(envelope_end(envelope));
}

static void reseal_head(struct server *server, uint32_t version, const char *field)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	assert_true(server_get(server, HEAD_NAME, &bytes));
	reseal(&bytes, version, field);
	server_put(server, HEAD_NAME, buffer_slice(&bytes));
}

static void add_field_to_file(struct lsm_storage *storage, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	assert_ok(memory_storage_get(storage, name, &bytes));
	reseal(&bytes, ENVELOPE_VERSION, "later");
	assert_ok(memory_storage_put(storage, name, buffer_slice(&bytes)));
}

/* A push, a takeover and a pull. */
static void expect_refusals(struct site *site, const char *words)
{
	SITE *other = site_new(site->server, NULL);
	uint64_t digest = server_digest(site->server);

	site_write(site, 1);
	for (int takeover = 0; takeover < 2; takeover++) {
		assert_int_equal(site_push(site, takeover), -EPROTONOSUPPORT);
		expect_text(&site->error, words);
	}
	assert_int_equal(server_digest(site->server), digest);

	assert_int_equal(lsm_pull(other->client, NULL, &other->options, NULL, NULL, &other->error),
			 -EPROTONOSUPPORT);
	expect_text(&other->error, words);
	assert_int_equal(memory_storage_calls(other->storage, CALLS_CHANGING), 0);
}

static void an_unknown_version_is_refused_by_name(void **state)
{
	SITE *site = pushed_site(*state);

	reseal_head(*state, 77, "");
	expect_refusals(site, "format version 77");
}

static void a_required_feature_is_refused_by_name(void **state)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	SITE *site = pushed_site(*state);

	add_to_head(site, TELEPORT("\2"));
	expect_refusals(site, "\"teleport\"");

	/* What follows the state need make no sense to this release. */
	assert_true(server_get(*state, HEAD_NAME, &bytes));
	bytes.size -= 3;
	reseal(&bytes, ENVELOPE_VERSION, "");
	server_put(*state, HEAD_NAME, buffer_slice(&bytes));
	expect_refusals(site, "\"teleport\"");
}

static void a_read_only_feature_allows_only_reading(void **state)
{
	SITE *site = pushed_site(*state);
	struct lsm_options options = site->options;
	struct lsm *db;

	add_to_head(site, TELEPORT("\1"));
	expect_refusals(site, "\"teleport\"");

	assert_ok(lsm_bucket_open(site->client, NULL, &options.storage, NULL, NULL));
	options.create = false;
	options.read_only = true;
	assert_ok(lsm_open(NULL, &options, &db, NULL));
	expect_store(db, STEPS);
	assert_ok(lsm_close(db));
	lsm_bucket_free(options.storage);
}

static void an_optional_feature_outlasts_a_push_and_a_pull(void **state)
{
	SITE *site = site_started(*state, 0), *pulled = NULL;

	site_write(site, STEPS);
	site_close(site);
	append_edit(site->storage, TELEPORT("\0"));
	assert_ok(site_open(site));
	assert_ok(site_push(site, false));

	pulled = site_pulled(*state, NULL);
	assert_feature(pulled->storage, TELEPORT("\0"));
}

static void later_fields_of_an_envelope_are_passed_over(void **state)
{
	SITE *site = pushed_site(*state), *pulled = NULL;

	reseal_head(*state, ENVELOPE_VERSION, "later");
	expect_server(*state, STEPS);

	/* Without its ties, a store would have to take over. */
	add_field_to_file(site->storage, REMOTE_STATE_NAME);
	site_write(site, 1);
	assert_ok(site_push(site, false));

	pulled = site_pulled(*state, &(struct lsm_pull_options){ .evicted = true });
	site_close(pulled);
	add_field_to_file(pulled->storage, name_ending(pulled->storage, ".evicted").text);
	assert_null(judge_files(&pulled->options));
	assert_ok(site_open(pulled));
	expect_store(pulled->db, STEPS + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(an_unknown_version_is_refused_by_name),
		server_test(a_required_feature_is_refused_by_name),
		server_test(a_read_only_feature_allows_only_reading),
		server_test(an_optional_feature_outlasts_a_push_and_a_pull),
		server_test(later_fields_of_an_envelope_are_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
