/*
 * One run over a store, as verification, scrub and repair share it.
 *
 * A run opens the store past any damage, and reads the manifest, the log, each table and each
 * value that a table refers to. Damage is reported and passed over; only a failure to do the work
 * ends it. A repair is such a run, followed by ordinary version edits.
 *
 * Invariants: a verification writes nothing. A repair reports a loss before it commits it, sets
 * damaged files aside and never deletes one, and can be interrupted anywhere and run again.
 */
#pragma once

#include "db/recover.h"
#include "log/gather.h"
#include "lsm_check.h"
#include "remote/remote.h"
#include "table/table_salvage.h"

/* Set `db` and `how`, and zero the rest. */
struct check {
	struct lsm *db;
	struct lsm_verify_options how;
	struct recovery *recovery; /* NULL if the store is in use */
	struct lsm_verify_result result;
	uint64_t done, total;

	/* If there are any, only values in these segments are looked at. Ascending. */
	const uint32_t *only_segments;
	size_t only_count;
	bool out_of_reach; /* evicted files are, so they pass for sound */
	bool skips_values; /* check_table() reads none */

	/* See healing.h. */
	bool heals, tests_objects, backup_is_missed;
	struct file_id *healable; /* files that were reported so, and are still damaged */
	size_t healable_count, healable_capacity;
	uint64_t healed_late; /* files that only the reading of their contents led to */

	/* The tables in which any version refers to unreadable bytes; likewise the log. */
	uint64_t *tainted;
	size_t tainted_count, tainted_capacity;
	bool log_tainted;

	struct gather gather;
	struct span *spans; /* waiting to be read together */
	size_t span_count, span_capacity;
	/* Ranges that were read and found good, by hash, so that clones are seldom read again. */
	struct address_range *sound;
	size_t sound_count;
};

/*
 * Opens the store as far as its catalog, past any damage, and writes nothing. Without
 * `options->read_only` it takes the exclusive lock. `error` must outlive the check.
 */
MUST_CHECK int check_open(struct check *check, const char *path, const struct lsm_options *options,
			  struct lsm_error *error);
/* Also frees a store that check_open() opened. */
void check_release(struct check *check);

/* Counts a problem, and hands it to the caller. */
MUST_CHECK int check_deliver(struct check *check, const struct lsm_problem *problem);
/* `problem` gives all but the file and the text. */
MUST_CHECK int check_report(struct check *check, const struct file_identity *file,
			    struct lsm_problem problem, const char *format, ...) PRINTF_LIKE(4, 5);
MUST_CHECK int check_advance(struct check *check, uint64_t bytes);

static inline struct lsm_problem error_of(enum lsm_problem_kind kind, uint64_t offset,
					  struct lsm_affected affected)
{
	return (struct lsm_problem){ LSM_SEVERITY_ERROR, kind, .offset = offset, .repairable = true,
				     .affected = affected };
}

/*
 * For an error that a scrub has tried to mend from what the open store holds. If that left nothing
 * to do, a scrub that heals counts it as healed. Any other still counts it as an error.
 */
struct lsm_problem check_after_mending(const struct check *check, struct lsm_problem problem,
				       bool is_mended);

static inline struct lsm_affected affected_range(unsigned tree, struct key_range range)
{
	return (struct lsm_affected){ LSM_AFFECTS_RANGE,
				      tree,
				      range.start.data,
				      range.end.data,
				      .start_size = range.start.size,
				      .end_size = range.end.size };
}

#define AFFECTS_NOTHING ((struct lsm_affected){ .kind = LSM_AFFECTS_NOTHING })
#define AFFECTS_UNKNOWN ((struct lsm_affected){ .kind = LSM_AFFECTS_UNKNOWN })

static inline int compare_segments(const void *left, const void *right)
{
	const uint32_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static inline bool check_wants_segment(const struct check *check, uint32_t segment)
{
	return check->only_count == 0 || bsearch(&segment, check->only_segments, check->only_count,
						 sizeof(segment), compare_segments);
}

/* NULL if the pack has nothing of the segment. A member starts with its segment's number. */
static inline const struct pack_member *pack_member_at(const struct value_file_info *pack,
						       uint64_t address)
{
	uint32_t segment = address_segment(address);

	return bsearch(&segment, pack->members, pack->member_count, sizeof(*pack->members),
		       compare_segments);
}

/* All of a verification, after check_open(). */
MUST_CHECK int check_store(struct check *check);

/* The parts of it that need no key. */
MUST_CHECK int check_manifest_copies(struct check *check);
MUST_CHECK int check_objects(struct check *check);

/* ---- check_files.c ---- */

/* Unless the store is in use, a file that is short or foreign is cut to what may be read of it. */
MUST_CHECK int check_value_file(struct check *check, struct value_file *file);
MUST_CHECK int check_table(struct check *check, struct table_handle *handle);
/* The part of it that reads large values. */
MUST_CHECK int check_table_values(struct check *check, const struct table_handle *handle,
				  struct table *table);

/* For a cursor that goes past damage, which table_verify() reports. */
int check_pass_damage(void *context, const struct table_damage *damage);

/* Notes the losses that are on record. */
MUST_CHECK int check_losses(struct check *check, const struct loss_list *losses);

/* ---- check_slots.c ---- */

MUST_CHECK int check_slots(struct check *check);
/* For a store that is in use. It mends what it finds, if the store is writable. */
MUST_CHECK int scrub_slots(struct check *check);

/* ---- put_back.c ---- */

/* For a store that is not in use. */
MUST_CHECK int check_put_back(struct check *check);

/* ---- check_values.c ---- */

/* Reports the damaged and the lost values under `cursor`. 1 if any version has damaged bytes. */
MUST_CHECK int check_values(struct check *check, struct cursor *cursor, unsigned tree,
			    const struct file_identity *holder);

/* The same for memtables. Damage sets `log_tainted`. */
MUST_CHECK int check_memtable_values(struct check *check, const struct memtable_set *memtables);

/* Every version that is a reference. One that does not decode is a fault of its table. */
MUST_CHECK int check_each_ref(struct cursor *cursor,
			      int (*fn)(void *context, const struct entry *entry), void *context);

/* For qsort(): by address, and the longest first. */
int compare_spans(const void *left, const void *right);

/* ---- pack_salvage.c ---- */

/* Sets `found` of a damaged pack, so that the values which are still in it can be read. */
MUST_CHECK int pack_salvage(struct check *check, const struct read_state *read_state,
			    struct value_file *pack);

/* ---- check_faults.c ---- */

/* Part of a value that cannot be read. */
struct value_fault {
	struct lsm_affected affected;
	bool visible;              /* to the present or to a named snapshot */
	bool recorded;             /* as a lost span */
	struct file_identity file; /* unless it is recorded: where the bytes should be */
	uint64_t position;
	const char *phrase;
};

typedef int (*value_fault_fn)(void *context, const struct value_fault *fault);

/*
 * Reads the value of a reference, tells `fn` of each fault, and appends to `out`
 * the same reference with lost spans for them.
 */
MUST_CHECK int check_value(struct check *check, unsigned tree, const struct entry *entry,
			   value_fault_fn fn, void *context, struct buffer *out);

/* ---- check_spans.c ---- */

/* Comes before the other two, and may be repeated. */
MUST_CHECK int check_prepare_spans(struct check *check);
/* Whether it is remembered as sound. */
bool check_knows_span(struct check *check, const struct span *span);
/* 1 if all are sound, else 0. For a single span, `fault` then describes the damage. */
MUST_CHECK int check_read_spans(struct check *check, const struct span *spans, size_t count,
				struct value_fault *fault);
