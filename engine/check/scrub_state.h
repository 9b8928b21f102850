/*
 * The file SCRUB: how far the scrub that is done in steps has come, and how the last one ended.
 *
 * state := an envelope (format/envelope.h) with the magic "LSMFSSCR" around the varints
 *          ended_ns errors healed begun_ns done_bytes stage next end new_errors new_healed
 *
 * One that is absent or damaged says that there has been no scrub.
 */
#pragma once

#include "env/env.h"
#include "lsm_check.h"

/* Packs come last, so that bytes which reclamation moves meanwhile are not passed over. */
enum scrub_stage {
	STAGE_RECOVERY, /* what the next open reads */
	STAGE_TABLES,
	STAGE_SEGMENTS,
	STAGE_PACKS,
	STAGE_END,
};

struct scrub_state {
	struct lsm_scrub_state shown;
	enum scrub_stage stage;
	/* The numbers of the stage's files that are left. Later ones are new, and wait for the
	 * next. */
	uint64_t next, end;
	uint64_t errors, healed; /* so far */
};

MUST_CHECK int scrub_state_load(const struct env *env, struct scrub_state *ret);
MUST_CHECK int scrub_state_save(struct env *env, const struct scrub_state *state);
