/*
 * The write controller: the one place that makes a writer wait, and that accounts for it.
 *
 *   when                                                      the writer
 *   two sets of memtables wait to be flushed                  gets a quarter of the third
 *   likewise, and it is loading in bulk                       leaves that to the others, and stalls
 *   level 0 has 14 runs                                       is paced to outlast a compaction
 *   the memtables are full, and flushes or level 0 are behind stalls, and helps with that work
 *   others sync all the time, and much was written meanwhile  waits for the sync under way
 *   the directory is over its local size                      waits for files to be evicted
 *   there is no room                                          frees space, or takes the reserve
 *
 * It decides, and the work is done through hooks, which the scheduler registers. Only a writer
 * that holds no lock is made to wait. The controller's own mutex is the last in the order.
 */
#pragma once

#include "compaction/job.h"
#include "version/version_set.h"

#define LEVEL0_RUNS_TO_SLOW 14
/* Writers are paced each time that they have filled this share of a memtable. */
#define PACE_STEPS_PER_MEMTABLE 128
/*
 * So many bytes of keys and inline values take up a sync's whole backlog, since flushes and
 * compactions send them to the same disk several times more.
 */
#define SYNC_STRETCH_SIZE (64 * KIB)

enum room {
	ROOM_NONE,
	ROOM_WAS_FOUND, /* which proves little: a host may refuse writes and report free space */
	ROOM_WAS_MADE,
};

struct space_request {
	uint64_t size;
	enum space_class class;
	bool skips_active; /* a flush of the active memtables would free nothing */
};

/* What a search for space achieved. */
struct space_result {
	bool has_room;      /* for the request, and some more */
	uint64_t jobs_done; /* compactions and reclamations that it ran, or waited for */
};

struct background_hooks {
	void *context;
	/* These two only wake a thread. They are called under the pipeline's mutex. */
	void (*note_rotation)(void *context);
	void (*request_write_back)(void *context);

	/* Runs jobs, or waits for them, until writes need not stall. `cause` gets what it was. */
	int (*catch_up)(void *context, const char **cause);
	int (*free_space)(void *context, const struct space_request *request,
			  struct space_result *ret);
};

struct write_controller;

MUST_CHECK int controller_new(struct version_set *versions, struct write_controller **ret);
void controller_free(struct write_controller *controller);

/* Before the first write. */
void controller_set_hooks(struct write_controller *controller, struct background_hooks hooks);

/* ---- For the pipeline ---- */

/* One batch on its way in. Set the fields before the first gap, and zero the rest. */
struct write_attempt {
	uint64_t size;
	enum space_class class; /* the controller may let it take more of the reserve */
	bool may_stall;
	bool syncs;         /* the writer is going to wait for one */
	bool is_bulk_load;  /* a long batch that itself asks to be only buffered */
	uint64_t *sequence; /* as in struct lsm_write_options */

	/* From the pipeline, at the latest try. */
	uint64_t seq;             /* of the operation before the batch */
	uint64_t unflushed_bytes; /* of the log, under the active memtables */
	uint64_t buffered_bytes;  /* of earlier batches, which go to the log's file with it */
	bool filled_step, filled_stretch;

	/* For the controller. */
	bool may_overfill; /* the memtables, since they cannot be flushed */
	bool is_last_try;
	unsigned rooms_found;
};

/* Why the memtables should be sealed now, or NULL. */
const char *controller_wants_rotation(struct write_controller *controller,
				      const struct memtable_set *active);
/* Whether writes must wait for background work before they begin more memtables. */
bool controller_must_stall(struct write_controller *controller);
/* Whether this write must wait for a flush, though there is room in the memtables. */
bool controller_holds_back_load(struct write_controller *controller,
				const struct write_attempt *attempt);
void controller_note_rotation(struct write_controller *controller);
void controller_request_write_back(struct write_controller *controller);

/* These may wait: before the first try, after each that gave `error`, and after the last. */
void controller_admit(struct write_controller *controller, const struct write_attempt *attempt);
/* 0 to try again, or the error that the write ends with. */
MUST_CHECK int controller_relieve(struct write_controller *controller,
				  struct write_attempt *attempt, int error);
void controller_note_written(struct write_controller *controller,
			     const struct write_attempt *attempt);

/* Returns an `enum room`, or -errno. */
MUST_CHECK int controller_free_space(struct write_controller *controller,
				     const struct write_attempt *attempt);

/* ---- For the scheduler ---- */

void controller_note_compactions(struct write_controller *controller, unsigned running);
void controller_note_level0_compaction(struct write_controller *controller, uint64_t took_ns);

/* If `bytes` is not 0, memtables over that much of the log are flushed early. */
void controller_set_early_flush(struct write_controller *controller, uint64_t bytes);

void controller_add_stats(struct write_controller *controller, struct lsm_stats *stats);

/* ---- The pacing policy ---- */

/* What to expect of level 0 after a job that took `took_ns`. Long and short jobs alternate. */
uint64_t pace_estimate_ns(uint64_t estimate_ns, uint64_t took_ns);

/* The least time that filling one step of a memtable may take. */
uint64_t pace_step_ns(size_t level0_runs, uint64_t compaction_ns);
