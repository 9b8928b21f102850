/* Changes the manifest of a closed store in memory. Whatever goes wrong here fails the test. */
#pragma once

#include "log/record.h"
#include "support/memory_fixture.h"
#include "version/load.h"

/* Appends it to both copies, with right checksums. */
static inline void append_edit(struct lsm_storage *storage, struct slice edit)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	for (uint64_t copy = 0; copy < MANIFEST_COPIES; copy++) {
		struct file_name name = file_name_of(FILE_MANIFEST, copy);
		struct record record = { .type = RECORD_EDIT, .body = edit };
		struct sealed_body body = { edit, seal_begin(edit) };
		struct file_header header;
		struct record_head head;

		assert_ok(memory_storage_get(storage, name.text, &bytes));
		assert_ok(file_header_decode(buffer_slice(&bytes), &header));
		record.offset = bytes.size;
		record.seq =
			(load_le64(bytes.data + bytes.size - SYNC_MARKER_SIZE + 12) & SEQ_MAX) + 1;
		record_head_encode(&record, &body,
				   (struct record_chain){ .salt = file_id_salt(&header.id) },
				   &head);
		buffer_append(&bytes, record_head_slice(&head));
		buffer_append(&bytes, edit);
		assert_ok(memory_storage_put(storage, name.text, buffer_slice(&bytes)));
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
