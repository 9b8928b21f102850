/* Runs verification and repair and keeps what they say; finds the places to damage. */
#include "fixture.h"
#include "table/block_io.h"

#include <stdio.h>

static void keep(struct findings *findings, struct finding finding, const char *file, bool is_loss)
{
	struct lsm_affected *affected = &finding.affected;
	struct slice start = slice_of(affected->start, affected->start_size);
	struct slice end = slice_of(affected->end, affected->end_size);

	assert_true(start.size < sizeof(finding.start) && end.size < sizeof(finding.end));
	for (unsigned number = 0; number < KEYS && is_loss; number++) {
		struct key name = key_of(number);
		struct slice key = slice_of(name.text, KEY_SIZE);

		if (affected->kind == LSM_AFFECTS_VALUE)
			findings->named[affected->tree][number] |= slice_equal(start, key);
		if (affected->kind == LSM_AFFECTS_RANGE)
			findings->named[affected->tree][number] |=
				slice_compare(start, key) <= 0 && slice_compare(key, end) < 0;
	}

	slice_copy_to(start, finding.start);
	slice_copy_to(end, finding.end);
	affected->start = affected->end = NULL;
	snprintf(finding.file.text, sizeof(finding.file.text), "%s", file);
	if (findings->count < FINDINGS_MAX)
		findings->items[findings->count++] = finding;
}

static int on_problem(void *context, const struct lsm_problem *problem)
{
	if (test_setting("LSM_VERBOSE", 0))
		print_message("%s at %ju: %s\n", problem->file, (uintmax_t)problem->offset,
			      problem->text);
	keep(context,
	     (struct finding){ .kind = (int)problem->kind,
			       .is_error = problem->severity == LSM_SEVERITY_ERROR,
			       .offset = problem->offset,
			       .affected = problem->affected },
	     problem->file, true);
	return 0;
}

static int on_action(void *context, const struct lsm_action *action)
{
	if (test_setting("LSM_VERBOSE", 0))
		print_message("%s: %s\n", action->file, action->text);
	keep(context, (struct finding){ .kind = (int)action->kind, .affected = action->affected },
	     action->file, action->kind == LSM_ACTION_LOST);
	return 0;
}

static uint64_t changes_to(struct lsm_storage *storage)
{
	return memory_storage_calls(storage, CALLS_CHANGING);
}

static struct findings verify_with(struct lsm_options options, bool quick)
{
	struct lsm_storage *storage = options.storage;
	struct findings findings = { 0 };
	struct lsm_verify_options how = { quick, .on_problem = on_problem, .context = &findings };
	uint64_t changes = changes_to(storage);

	assert_ok(lsm_verify(NULL, &options, &how, &findings.verified, NULL));
	assert_int_equal(changes_to(storage), changes);
	return findings;
}

struct findings verify(struct lsm_storage *storage, bool quick)
{
	return verify_with(options_on(storage), quick);
}

struct findings verify_without_key(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);

	options.key = NULL;
	return verify_with(options, false);
}

struct findings repair(struct lsm_storage *storage)
{
	struct findings findings = { 0 };
	struct lsm_repair_options how = { .on_action = on_action, .context = &findings };
	struct lsm_options options = options_on(storage);
	struct lsm_verify_result after;
	uint64_t changes;
	size_t count;

	assert_ok(lsm_repair(NULL, &options, &how, &findings.repaired, NULL));
	after = verify(storage, false).verified;
	assert_int_equal(after.errors, 0);
	assert_true(after.opens);

	changes = changes_to(storage);
	count = findings.count;
	assert_ok(lsm_repair(NULL, &options, &how, NULL, NULL));
	assert_int_equal(changes_to(storage), changes);
	assert_int_equal(findings.count, count);
	return findings;
}

const struct finding *finding_of(const struct findings *findings, int kind, const char *file)
{
	for (size_t i = 0; i < findings->count; i++)
		if (findings->items[i].kind == kind &&
		    (!file || strcmp(findings->items[i].file.text, file) == 0))
			return &findings->items[i];

	print_error("nothing of kind %d was said of %s\n", kind, file ?: "any file");
	fail();
	return NULL;
}

size_t file_count(struct lsm_storage *storage, enum file_kind kind)
{
	CLEANUP(listing_release) struct listing listing = { 0 };
	size_t count = 0;

	assert_ok(listing_read(storage, &listing));
	for (size_t i = 0; i < listing.count; i++)
		count += listing.files[i].kind == kind;
	return count;
}

struct file_name file_at(struct lsm_storage *storage, enum file_kind kind, int index)
{
	CLEANUP(listing_release) struct listing listing = { 0 };

	if (index < 0)
		index += (int)file_count(storage, kind);
	assert_ok(listing_read(storage, &listing));
	for (size_t i = 0; i < listing.count; i++)
		if (listing.files[i].kind == kind && index-- == 0)
			return file_name_of(kind, listing.files[i].number);
	fail();
	return (struct file_name){ "" };
}

void remove_file(struct lsm_storage *storage, const char *name)
{
	assert_ok(storage_remove(storage, name));
	assert_ok(storage_sync(storage));
}

void remove_manifests(struct lsm_storage *storage)
{
	remove_file(storage, "MANIFEST");
	remove_file(storage, "MANIFEST.copy");
}

bool is_set_aside(struct lsm_storage *storage, struct lsm_storage *before, const char *name)
{
	CLEANUP(buffer_release) struct buffer original = { 0 }, kept = { 0 };
	char aside[64];

	snprintf(aside, sizeof(aside), "%s.damaged", name);
	assert_ok(memory_storage_get(before, name, &original));
	return memory_storage_get(storage, aside, &kept) == 0 &&
	       slice_equal(buffer_slice(&original), buffer_slice(&kept));
}

int64_t block_offset(struct lsm_storage *storage, const char *name, int kind, unsigned index)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	size_t offset = FILE_HEADER_SIZE, end;
	struct block_header header;

	assert_ok(memory_storage_get(storage, name, &bytes));
	end = bytes.size - FOOTER_SIZE;
	if (strstr(name, ".pack")) {
		size_t root = end - load_le32(bytes.data + end) + BLOCK_HEADER_SIZE;

		offset += decode_varint(
			&(struct decoder){ .rest = slice_of(bytes.data + root, end - root) });
	}
	for (; offset < end; offset += header.size) {
		assert_true(block_header_decode(bytes.data + offset, &header));
		if ((int)header.kind == kind && index-- == 0)
			return (int64_t)offset;
	}
	return -1;
}

void flip(struct lsm_storage *storage, const char *name, int64_t offset)
{
	assert_true(offset >= 0);
	assert_ok(memory_storage_flip(storage, name, (uint64_t)offset, 0x20));
}

void resize(struct lsm_storage *storage, const char *name, int64_t size)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	assert_ok(memory_storage_get(storage, name, &bytes));
	encode_le64(&bytes, 0);
	assert_ok(memory_storage_put(storage, name, slice_of(bytes.data, (size_t)size)));
}

struct world *two_tables(void)
{
	struct world *world = world_new(1);

	for (int round = 0; round < 2; round++) {
		for (unsigned key = 0; key < 40; key++)
			world_put(world, COUNTS, key, 24, false);
		world_flush(world);
	}
	world_close(world);
	assert_int_equal(file_count(world->storage, FILE_TABLE), 2);
	return world;
}

struct losses mend(struct world *world, const char *name)
{
	STORAGE before = copy_of(world->storage);
	struct findings done = repair(world->storage);
	struct losses losses =
		world_compare_stored(world, world->storage, done.repaired.reverted > 0);

	for (unsigned tree = 0; tree < TREES; tree++)
		for (unsigned key = 0; key < KEYS; key++)
			assert_true(done.named[tree][key] || !losses.lost[tree][key]);
	if (memory_size_of(before, name) >= 0)
		assert_true(is_set_aside(world->storage, before, name));
	return losses;
}

void assert_found(struct world *world, int kind, const char *name, int64_t offset)
{
	struct findings found = verify(world->storage, false);

	assert_true(finding_of(&found, kind, name)->is_error);
	assert_int_equal(finding_of(&found, kind, name)->offset, offset);
}
