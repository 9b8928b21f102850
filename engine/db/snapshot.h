/* The sequence numbers whose view of the store must be kept. Under the store's mutex. */
#pragma once

#include "base/list.h"
#include "base/macros.h"
#include "base/name_set.h"
#include "lsm.h"

struct lsm_snapshot {
	struct lsm *db;
	struct list link;
	uint64_t seq;
	bool of_transaction;
	bool ignores_losses;
};

struct named_snapshot {
	struct lsm_snapshot snapshot;
	struct list link;
	struct lsm_snapshot_info info;
};

struct snapshots {
	struct list all;         /* ascending */
	struct list named;       /* oldest first; changed under commit_mutex too */
	struct name_set by_name; /* of those, and of one that is being made; likewise */
	uint64_t epoch;          /* counts the releases, from 1 */
};

/* A copy of the sequence numbers. A later snapshot sees all that tables hold by now. */
struct snapshot_list {
	uint64_t *seqs; /* ascending and distinct */
	size_t count;
	uint64_t epoch;
	/* If not 0, deletes from here on stay although they hide nothing: they prove conflicts. */
	uint64_t keep_deletes_from;
};

static inline bool snapshot_list_keeps_delete(const struct snapshot_list *list, uint64_t seq)
{
	return list->keep_deletes_from > 0 && seq >= list->keep_deletes_from;
}

void snapshots_init(struct snapshots *snapshots);
void snapshots_release(struct snapshots *snapshots);

/* The oldest snapshot that sees `seq`, or SEQ_MAX. */
uint64_t snapshots_first_seeing(struct snapshots *snapshots, uint64_t seq);

/* For those in the manifest, oldest first, while the store opens. */
MUST_CHECK int snapshots_restore(struct lsm *db, const struct lsm_snapshot_info *info);

/* Drops from memory the named snapshots that see past `seq`. Under commit_mutex only. */
void snapshots_forget_after(struct lsm *db, uint64_t seq);

/* These and the next take the store's mutex themselves. */
void snapshot_hold_present(struct lsm *db, struct lsm_snapshot *snapshot);
void snapshot_let_go(struct lsm_snapshot *snapshot);

MUST_CHECK int snapshot_list_take(struct lsm *db, struct snapshot_list *ret);
void snapshot_list_release(struct snapshot_list *list);

/* The oldest snapshot that sees `seq`, or SEQ_MAX. Versions with the same one hide each other. */
uint64_t snapshot_list_first_seeing(const struct snapshot_list *list, uint64_t seq);
