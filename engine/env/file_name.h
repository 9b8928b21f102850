/* What tells the files of a store apart. */
#pragma once

#include "base/codec.h"

enum file_kind {
	FILE_SEGMENT,  /* 000007.log */
	FILE_TABLE,    /* 000012.sst */
	FILE_PACK,     /* 000013.pack: the live bytes of rewritten segments */
	FILE_MANIFEST, /* MANIFEST and MANIFEST.copy, as numbers 0 and 1 */
};

/* Random, so that it tells apart the files that forks give the same number. */
struct file_id {
	uint8_t bytes[16];
};

static inline bool file_id_equal(const struct file_id *a, const struct file_id *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

/* Ends the name of a file that was set aside. */
#define DAMAGED_SUFFIX ".damaged"

struct file_name {
	char text[40];
};

struct file_name file_name_of(enum file_kind kind, uint64_t number);

/* Accepts exactly what file_name_of() gives. */
bool file_name_parse(const char *name, enum file_kind *kind, uint64_t *number);
