/* One compaction as it is planned, and the picker that plans it. */
#pragma once

#include "compaction/job.h"
#include "version/version_set.h"

struct compaction {
	struct list link; /* among those that are running */
	const char *cause;
	struct version *version;
	unsigned tree;

	struct run *inputs; /* newest first; none is empty */
	size_t input_count;
	size_t first_run; /* the index, in the tree, of the first input's run */
	struct key_range range;

	struct placement placement;
	bool moves; /* the one input goes there as it is */
	bool drops; /* the one input is wholly deleted, and nothing takes its place */
	/* With little room, only the keys before the boundary go down; the rest stay where they
	 * are. */
	bool has_boundary;
	struct slice boundary;
};

/* What the garbage estimate and reclamation want done with a table. */
struct table_marks {
	unsigned sink_level; /* it hides dead entries down to this level */
	bool rewrite;        /* it holds dead entries itself */
	bool unlisted;       /* its list of addresses cannot be read */
};

/* All that the picker goes by. */
struct picker_input {
	const struct lsm_options *options;
	unsigned tree_count;
	const struct version *version;
	const struct table_marks *marks; /* for each table of the version */
	const struct snapshot_list *snapshots;
	const struct list *running; /* of compactions */
	unsigned first_tree;        /* to look at */
	uint64_t room;              /* about the most that it may write */
};

/* 1 with a plan that lacks only its version, and has `inputs` to free(); 0 if none is needed. */
MUST_CHECK int compaction_pick(const struct picker_input *input, struct compaction *ret);
