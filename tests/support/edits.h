/* Changes the manifest of a closed store in memory. Whatever goes wrong here fails the test. */
#pragma once

#include "log/record.h"
#include "support/memory_fixture.h"
#include "support/test_key.h"
#include "version/load.h"

/* A reader whose window has all of that copy. */
static inline struct record_reader edits_reader(struct lsm_storage *storage, uint64_t copy)
{
	struct record_reader reader = { 0 };
	struct file_header header;

	assert_ok(memory_storage_get(storage, file_name_of(FILE_MANIFEST, copy).text,
				     &reader.window));
	assert_ok(file_header_decode(buffer_slice(&reader.window), &header));
	reader.size = reader.window.size;
	reader.salt = file_id_salt(&header.id);
	reader.sync_marker_salt = sync_marker_salt(&header.store, reader.salt);
	reader.key = header.key_id != 0 ? test_key() : NULL;
	return reader;
}

static inline bool edits_contain(struct lsm_storage *storage, uint64_t copy, struct slice bytes)
{
	CLEANUP(record_reader_release) struct record_reader reader = edits_reader(storage, copy);
	struct record record;

	for (uint64_t at = FILE_HEADER_SIZE; record_search(&reader, at, &record) > 0;
	     at = record_end(&record))
		if (memmem(record.body.data, record.body.size, bytes.data, bytes.size))
			return true;
	return false;
}

/* Appends it to both copies, with right checksums. */
static inline void append_edit(struct lsm_storage *storage, struct slice edit)
{
	for (uint64_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		CLEANUP(record_reader_release)
		struct record_reader reader = edits_reader(storage, copy);
		CLEANUP(buffer_release) struct buffer memory = { 0 };
		struct record record, last = { 0 };
		struct record_head head;
		struct sealed_body body;

		for (uint64_t at = FILE_HEADER_SIZE; at < reader.size; at = record_end(&last))
			assert_int_equal(record_read(&reader, at, &last), 1);
		assert_ok(edit_seal(reader.key, edit, &record, &memory, &body));
		record.offset = reader.size;
		record.seq = last.seq + 1;
		record_head_encode(&record, &body,
				   (struct record_chain){ reader.key, reader.salt, reader.link },
				   &head);
		buffer_append(&reader.window, record_head_slice(&head));
		buffer_append(&reader.window, body.bytes);
		assert_ok(memory_storage_put(storage, file_name_of(FILE_MANIFEST, copy).text,
					     buffer_slice(&reader.window)));
	}
}

/* An item of that class, a string of one byte, with the name "teleport" and the data "far". */
#define TELEPORT(class) slice_of("\2\15" class "\10teleportfar", 15)

/* The store declares that one feature, once. */
static inline void assert_feature(struct lsm_storage *storage, struct slice item)
{
	CLEANUP(catalog_release) struct catalog catalog = { 0 };
	struct manifest_state state;

	assert_ok(manifest_load(storage, NULL, &state, &catalog, NULL));
	assert_true(slice_equal(buffer_slice(&catalog.features.items), item));
}
