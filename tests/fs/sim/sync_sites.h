/* Tells the engine's syncs apart from outside, by the file and by the calls that came before. */
#pragma once

#include "support/storage/memory.h"

enum sim_activity {
	ACTIVITY_NONE, /* the simulation is looking for itself */
	ACTIVITY_OPEN,
	ACTIVITY_CREATE, /* a request that makes an inode */
	ACTIVITY_REQUEST,
	ACTIVITY_TIMER,
	ACTIVITY_UPKEEP,
	ACTIVITY_CLOSE,
};

enum sync_site {
	SYNC_NONE,
	SYNC_LOG_FOR_REQUEST,
	SYNC_LOG_FOR_LEASE,
	SYNC_LOG_FOR_TIMER,
	SYNC_LOG_FOR_FLUSH,
	SYNC_LOG_UNDO,
	SYNC_LOG_REPLAYED,
	SYNC_SEGMENT_NAME,
	SYNC_TABLE,
	SYNC_PACK,
	SYNC_OUTPUT_NAMES,
	SYNC_MANIFEST_EDIT,
	SYNC_MANIFEST_COPY_EDIT,
	SYNC_MANIFEST_MARKS,
	SYNC_MANIFEST_UNDO,
	SYNC_MANIFEST_FRESH,
	SYNC_MANIFEST_NAME,
	SYNC_MANIFEST_LOADED,
	SYNC_RECOVERED_NAMES,
	SYNC_SITES,
};

const char *sync_site_name(enum sync_site site);

/* Zero it at the start of each activity. */
struct sync_tracker {
	enum memory_call_kind last_kind; /* of the last call that changed or synced */
	bool last_on_log;
	bool has_written, edit_pending, manifest_is_fresh;
};

/* Give it every call. */
enum sync_site sync_site_of(struct sync_tracker *tracker, enum sim_activity activity,
			    const struct memory_call *call);
