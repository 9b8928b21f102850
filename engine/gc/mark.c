/* Marking: sums up, for each value file, the bytes that anything still refers to. */
#include "gc/gc.h"
#include "gc/live.h"
#include "gc/members.h"

int gc_mark_live(struct version_set *versions, struct compactor *compactor, struct held_states *ret)
{
	CLEANUP(live_ranges_freep) struct live_ranges *live = NULL;
	CLEANUP(freep) struct value_file **files = NULL;
	CLEANUP(freep) struct member *members = NULL;
	CLEANUP(freep) uint64_t *live_bytes = NULL;
	size_t count = 0, member_count = 0;
	int r;

	/* List the files first: one committed after the roots were taken would look dead. */
	r = value_store_list(version_set_values(versions), &files, &count);
	if (r == 0)
		r = members_list(files, count, &members, &member_count);
	if (r == 0)
		r = (live_bytes = calloc(count + 1, sizeof(*live_bytes)))
			    ? live_ranges_new(versions, compactor, true, &live)
			    : -ENOMEM;

	for (size_t i = 0; i < member_count && r == 0; i++) {
		struct address_range range;

		if (env_is_closing(version_set_env(versions)))
			return -ECANCELED;
		while ((r = live_ranges_next(live, members[i].segment, &range)) > 0)
			live_bytes[members[i].file] += range.end - range.start;
		if (live_ranges_pin(live, members[i].segment))
			live_bytes[members[i].file] += files[members[i].file]->info.payload;
	}
	if (r != 0)
		return r;

	for (size_t i = 0; i < count; i++) {
		files[i]->live = MIN(files[i]->live, live_bytes[i]);
		files[i]->passed_over = false;
	}
	*ret = live_ranges_held(live);
	return 0;
}
