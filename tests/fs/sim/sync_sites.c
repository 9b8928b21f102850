#include "fs/sim/sync_sites.h"

#include "env/space.h"
#include "log/record.h"

const char *sync_site_name(enum sync_site site)
{
	static const char *const names[SYNC_SITES] = {
		[SYNC_NONE] = "none",
		[SYNC_LOG_FOR_REQUEST] = "log_for_request",
		[SYNC_LOG_FOR_LEASE] = "log_for_inode_numbers",
		[SYNC_LOG_FOR_TIMER] = "log_for_timer",
		[SYNC_LOG_FOR_FLUSH] = "log_for_flush",
		[SYNC_LOG_UNDO] = "log_after_failed_write",
		[SYNC_LOG_REPLAYED] = "log_in_recovery",
		[SYNC_SEGMENT_NAME] = "name_of_segment",
		[SYNC_TABLE] = "table",
		[SYNC_PACK] = "pack",
		[SYNC_OUTPUT_NAMES] = "names_of_tables_and_packs",
		[SYNC_MANIFEST_EDIT] = "manifest_edit",
		[SYNC_MANIFEST_COPY_EDIT] = "manifest_edit_in_copy",
		[SYNC_MANIFEST_MARKS] = "manifest_marks",
		[SYNC_MANIFEST_UNDO] = "manifest_after_failed_write",
		[SYNC_MANIFEST_FRESH] = "rewritten_manifest",
		[SYNC_MANIFEST_NAME] = "name_of_rewritten_manifest",
		[SYNC_MANIFEST_LOADED] = "manifest_in_recovery",
		[SYNC_RECOVERED_NAMES] = "names_in_recovery",
	};

	return names[site];
}

static enum sync_site site_of_log(const struct sync_tracker *tracker, enum sim_activity activity)
{
	if (tracker->last_kind == CALL_TRUNCATE)
		return SYNC_LOG_UNDO;

	switch (activity) {
	case ACTIVITY_OPEN:
		return tracker->has_written ? SYNC_LOG_FOR_REQUEST : SYNC_LOG_REPLAYED;
	case ACTIVITY_CREATE:
		return SYNC_LOG_FOR_LEASE;
	case ACTIVITY_REQUEST:
		return SYNC_LOG_FOR_REQUEST;
	case ACTIVITY_TIMER:
		return SYNC_LOG_FOR_TIMER;
	default:
		return SYNC_LOG_FOR_FLUSH;
	}
}

/* A copy goes by the name that it was opened with, so the two are told apart by their order. */
static enum sync_site site_of_manifest(const struct sync_tracker *tracker,
				       enum sim_activity activity)
{
	if (tracker->manifest_is_fresh)
		return SYNC_MANIFEST_FRESH;
	if (tracker->last_kind == CALL_TRUNCATE)
		return SYNC_MANIFEST_UNDO;
	if (activity == ACTIVITY_OPEN && !tracker->has_written)
		return SYNC_MANIFEST_LOADED;
	if (!tracker->edit_pending)
		return SYNC_MANIFEST_MARKS;
	return tracker->last_kind == CALL_SYNC ? SYNC_MANIFEST_COPY_EDIT : SYNC_MANIFEST_EDIT;
}

static enum sync_site site_of_directory(const struct sync_tracker *tracker,
					enum sim_activity activity)
{
	if (tracker->last_kind == CALL_RENAME)
		return SYNC_MANIFEST_NAME;
	if (activity == ACTIVITY_OPEN && !tracker->has_written)
		return SYNC_RECOVERED_NAMES;
	return tracker->last_on_log && tracker->last_kind == CALL_SYNC ? SYNC_SEGMENT_NAME
								       : SYNC_OUTPUT_NAMES;
}

enum sync_site sync_site_of(struct sync_tracker *tracker, enum sim_activity activity,
			    const struct memory_call *call)
{
	bool on_log = strstr(call->name, ".log"), on_manifest = strstr(call->name, "MANIFEST");
	enum sync_site site = SYNC_NONE;

	if (!(call->kind & (CALLS_CHANGING | CALLS_SYNCING)) || is_reserve_name(call->name))
		return SYNC_NONE;

	if (call->kind == CALL_SYNC_DIRECTORY)
		site = site_of_directory(tracker, activity);
	else if (call->kind == CALL_SYNC && on_log)
		site = site_of_log(tracker, activity);
	else if (call->kind == CALL_SYNC && on_manifest)
		site = site_of_manifest(tracker, activity);
	else if (call->kind == CALL_SYNC)
		site = strstr(call->name, ".sst") ? SYNC_TABLE : SYNC_PACK;

	if (on_manifest && (call->kind & (CALL_CREATE | CALL_RENAME | CALL_REMOVE)))
		tracker->manifest_is_fresh = call->kind == CALL_CREATE;
	if (on_manifest && call->kind == CALL_WRITE)
		tracker->edit_pending = call->size != SYNC_MARKER_SIZE;
	tracker->has_written |= call->kind == CALL_WRITE;
	tracker->last_kind = call->kind;
	tracker->last_on_log = on_log;
	return site;
}
