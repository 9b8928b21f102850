/* The sealed pieces of an encrypted store's files, found and changed as one without the key can. */
#pragma once

#include "fixture.h"

enum piece_kind {
	PIECE_HEADER,
	PIECE_RECORD, /* without its frames */
	PIECE_UNIT,
	PIECE_BLOCK,
	PIECE_KINDS,
};

struct piece {
	enum piece_kind kind;
	struct file_name file;
	uint64_t position, size;
	struct seal_place place;
};

struct pieces {
	struct piece *items; /* file by file */
	size_t count, capacity;
};

/* Of a store in which nothing is torn. */
struct pieces pieces_of(struct lsm_storage *storage);
void pieces_release(struct pieces *pieces);

void piece_get(struct lsm_storage *storage, const struct piece *piece, struct buffer *ret);

/* Stores `bytes` in the piece's place, with the checksums that they need there. */
void piece_put(struct lsm_storage *storage, const struct piece *piece, struct slice bytes);
