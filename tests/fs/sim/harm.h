/* Damages the files of a store on the memory storage, whether or not they are open. */
#pragma once

#include "format/header.h"
#include "support/random.h"
#include "support/storage/memory.h"
#include "table/block_io.h"

enum harm_kind {
	HARM_FLIP,
	HARM_ZEROS,      /* in one sector */
	HARM_BAD_SECTOR, /* which gives EIO until it is written to */
	HARM_TRUNCATION,
	HARM_DELETION,
	HARM_KINDS,
};

enum harm_target {
	TARGET_TABLE,
	TARGET_SEGMENT,
	TARGET_LOG, /* a segment that has yet to be replayed */
	TARGET_PACK,
	TARGET_MANIFEST,
	TARGET_MANIFESTS, /* both copies */
	TARGET_RESERVE,
	HARM_TARGETS,
};

/* The parts of a table are the kinds of its blocks, and these. */
enum {
	PART_HEADER = 0,
	PART_FOOTER = BLOCK_ROOT + 1,
	TABLE_PARTS,
};

struct harm {
	enum harm_kind kind;
	enum harm_target target;
	struct file_name file;
	uint64_t offset;
	bool ends_log; /* it took away the end of the log, as a power loss might have */

	/* Of a table: */
	unsigned part;    /* at `offset` */
	uint32_t keys;    /* in that part, if it is a data block */
	uint64_t seq_min; /* of all of it */

	uint64_t sector_digest; /* tells a bad sector from one that was written since */
};

#define HARMS_MAX 6

/* Zero-initialise it, and set `replay_segment`. */
struct harms {
	uint64_t replay_segment; /* the first that is a TARGET_LOG */
	struct harm items[HARMS_MAX];
	size_t count;
};

/* The number of the newest segment, or 0. */
uint64_t harm_last_segment(struct lsm_storage *storage);

/* Strikes a file that is still whole. Returns false, having done nothing, if there is none. */
bool harms_inflict(struct harms *harms, struct lsm_storage *storage, enum harm_kind kind,
		   enum harm_target target, struct random *random);

/* Whether the call reads a bad sector. `storage` may be an image or a fork of the one struck. */
bool harms_fail_call(const struct harms *harms, struct lsm_storage *storage,
		     const struct memory_call *call);

bool harms_include(const struct harms *harms, enum harm_target target);
struct lsm_error harms_describe(const struct harms *harms);

const char *harm_kind_name(enum harm_kind kind);
const char *harm_target_name(enum harm_target target);
