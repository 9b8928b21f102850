/*
 * A file of a store, and the object that holds it in a remote.
 *
 * file   := kind:varint number:varint size:varint object
 * object := epoch:varint id:16 hash:le64
 */
#pragma once

#include "format/cipher.h"
#include "format/header.h"
#include "lsm_remote.h"

#define OBJECT_PREFIX "files/"
#define EPOCH_MAX ((uint64_t)INT64_MAX)

struct object_ref {
	uint64_t epoch;
	struct file_id id; /* of the file */
	uint64_t hash;     /* seal_whole() of all of it */
	/* From an encrypted head, and otherwise zeros. It is no part of the name. */
	uint8_t mac[MAC_SIZE];
};

/* Sets the hash and the MAC. `key` may be NULL. */
void object_ref_seal(struct object_ref *object, const struct lsm_master_key *key,
		     struct slice bytes);

/*
 * Whether `bytes`, which have the hash, also have the MAC; true without a key. Whoever holds the
 * object can make other bytes with its hash, so only these may take the place of a local file.
 */
bool object_is_authentic(const struct object_ref *object, const struct lsm_master_key *key,
			 struct slice bytes);

struct object_name {
	char text[80];
};

struct object_name object_name_of(const struct object_ref *object);
/* Accepts exactly what object_name_of() gives. */
bool object_name_parse(const char *name, struct object_ref *ret);

/* For qsort() and bsearch(), also of structs that begin with an object_ref. */
int object_ref_compare(const void *a, const void *b);

void object_ref_encode(const struct object_ref *object, struct buffer *out);
struct object_ref object_ref_decode(struct decoder *d);

struct head_file {
	struct object_ref object;
	enum file_kind kind;
	uint64_t number, size;
};

/* By kind, then number. Likewise for structs that begin with a head_file. */
int head_file_compare(const void *a, const void *b);

void head_file_encode(const struct head_file *file, struct buffer *out);
struct head_file head_file_decode(struct decoder *d);

/*
 * Whether `front`, the start of an object, is the sound header of some other file. Only the head
 * names the ids of the segments past the replay point, and its hashes can be matched without a key.
 */
bool head_file_is_swapped(const struct head_file *file, struct slice front);

bool head_file_is_whole(const struct head_file *file, struct slice bytes);
/* Fetches all of the file's object: -ESTALE or -EUCLEAN. Release `ret` on failure too. */
MUST_CHECK int head_file_download(struct lsm_objects *objects, const struct head_file *file,
				  struct buffer *ret, struct lsm_error *error);

/* Words the -ENOENT, as -ESTALE, or the -EUCLEAN that a file's object gave. Others pass. */
int head_explain_object(const struct lsm_objects *objects, const struct head_file *file, int r,
			struct lsm_error *error);
