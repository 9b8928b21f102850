/*
 * The body of a batch record: operations, numbered from the record's seq on.
 *
 * op    := kind:u8 tree:u8 key:bytes ( | value:bytes | size:varint frame+ )
 * frame := codec:u8 [stored_size:varint, unless raw] [random:20 index:varint, if encrypted]
 *
 * A delete has no value, and a range delete's value is its end. OP_FRAMES has
 * one frame for each 64 KiB of its size; their units follow the body, in order.
 */
#pragma once

#include "format/entry.h"
#include "format/value_ref.h"
#include "log/record.h"

enum op_kind {
	OP_DELETE = ENTRY_DELETE,
	OP_INLINE = ENTRY_INLINE,
	OP_SHARE = ENTRY_REF, /* a reference to frames of earlier records */
	OP_MERGE = ENTRY_MERGE,
	OP_DELETE_RANGE,
	OP_FRAMES, /* a value in this record's frames */
};

struct op {
	enum op_kind kind;
	unsigned tree;
	struct slice key;
	struct slice value; /* for OP_FRAMES a reference, valid until the next op is read */
	uint64_t seq;
};

/* Zero it once; it may then be started on one record after another. */
struct op_reader {
	struct decoder decoder;
	uint64_t seq;
	uint64_t address, frames_end;
	struct buffer ref;
};

void op_reader_start(struct op_reader *reader, const struct record *record, uint64_t segment);
void op_reader_release(struct op_reader *reader);

/* 1, 0 after the last, or -errno. */
MUST_CHECK int op_reader_next(struct op_reader *reader, struct op *ret);
