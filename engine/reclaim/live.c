#include "reclaim/live.h"

/* Further behind than this many segments, a list is searched anew instead of being read on. */
#define SEGMENTS_READ_THROUGH 4

struct source {
	struct address_range range;  /* empty until a table's list is opened, at its lower bound */
	struct table_handle *handle; /* NULL for the memtables' ranges */
	struct address_reader *reader;
};

struct live_ranges {
	struct lsm *db;
	struct view *views; /* copies, for their references */
	size_t view_count;
	struct view_census census;

	struct address_range *shared;
	size_t shared_count, shared_capacity, shared_next;

	struct segment_bounds *pinned; /* by tables that cannot be read */
	size_t pinned_count, pinned_capacity;

	struct source *heap;
	size_t count;
};

void live_ranges_free(struct live_ranges *live)
{
	for (size_t i = 0; i < live->count; i++)
		address_reader_freep(&live->heap[i].reader);
	for (size_t i = 0; i < live->view_count; i++) {
		for (unsigned g = 0; g < live->views[i].generation_count; g++)
			generation_unref(live->views[i].generations[g]);
		version_unref(live->views[i].version);
	}
	free(live->views);
	free(live->shared);
	free(live->pinned);
	free(live->heap);
	free(live);
}

/* A view leaves the list before it lets go of anything, so its parts can be taken from it. */
static int take_views(struct live_ranges *live)
{
	struct lsm *db = live->db;
	size_t count = 0;

	WITH_MUTEX(&db->view_mutex);
	list_for_each(link, &db->views)
		count++;

	live->views = calloc(count + 1, sizeof(*live->views));
	if (!live->views)
		return -ENOMEM;

	list_for_each(link, &db->views) {
		const struct view *view = container_of(link, struct view, link);
		struct view *copy = &live->views[live->view_count++];

		copy->version = version_ref(view->version);
		for (; copy->generation_count < view->generation_count; copy->generation_count++)
			copy->generations[copy->generation_count] =
				generation_ref(view->generations[copy->generation_count]);
	}
	live->census = (struct view_census){ db->view->serial, count - 1 };
	return 0;
}

static int take_shared(struct live_ranges *live, struct generation *generation)
{
	WITH_MUTEX(&generation->shared_mutex);
	int r = ARRAY_RESERVE(live->shared, live->shared_capacity,
			      live->shared_count + generation->shared_count);

	for (size_t i = 0; i < generation->shared_count && r == 0; i++)
		live->shared[live->shared_count++] = generation->shared[i];
	return r;
}

static int pin(struct live_ranges *live, struct segment_bounds segments)
{
	int r = ARRAY_RESERVE(live->pinned, live->pinned_capacity, live->pinned_count + 1);

	if (r == 0)
		live->pinned[live->pinned_count++] = segments;
	return r;
}

static int take_losses(struct live_ranges *live, const struct loss_list *losses)
{
	int r = 0;

	for (size_t i = 0; i < losses->count && r == 0; i++) {
		const struct loss *loss = losses->items[i];

		r = pin(live, loss->table.segments)
			    ?: ARRAY_RESERVE(live->shared, live->shared_capacity,
					     live->shared_count + loss->address_count);
		for (size_t a = 0; a < loss->address_count && r == 0; a++)
			live->shared[live->shared_count++] = loss->addresses[a];
	}
	return r;
}

static int compare_handles(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct source *)left)->handle;
	uintptr_t b = (uintptr_t)((const struct source *)right)->handle;

	return (a > b) - (a < b);
}

static void sift_down(struct live_ranges *live, size_t at)
{
	struct source *heap = live->heap, moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < live->count; at = child) {
		if (child + 1 < live->count &&
		    heap[child + 1].range.start < heap[child].range.start)
			child++;
		if (moved.range.start <= heap[child].range.start)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static int make_sources(struct live_ranges *live)
{
	size_t count = 1, kept = 1;

	for (size_t i = 0; i < live->view_count; i++)
		count += live->views[i].version->table_count;
	live->heap = calloc(count, sizeof(*live->heap));
	if (!live->heap)
		return -ENOMEM;

	count = 1;
	for (size_t i = 0; i < live->view_count; i++) {
		const struct version *version = live->views[i].version;

		for (size_t t = 0; t < version->table_count; t++) {
			struct table_handle *handle = version->tables[t].handle;
			uint64_t start = handle->addresses.start;

			if (handle->summary.ref_bytes > 0)
				live->heap[count++] =
					(struct source){ { start, start }, handle, NULL };
		}
	}

	qsort(live->heap, count, sizeof(*live->heap), compare_handles);
	for (size_t i = 1; i < count; i++)
		if (live->heap[i].handle != live->heap[kept - 1].handle)
			live->heap[kept++] = live->heap[i];

	live->count = kept;
	for (size_t i = kept; i-- > 0;)
		sift_down(live, i);
	return 0;
}

int live_ranges_new(struct lsm *db, bool with_losses, struct live_ranges **ret)
{
	CLEANUP(live_ranges_freep) struct live_ranges *live = calloc(1, sizeof(*live));
	uint64_t taken = 0;
	int r;

	if (!live)
		return -ENOMEM;
	live->db = db;

	/* Views are oldest first, so their generations come in order, with repeats. */
	r = take_views(live);
	for (size_t i = 0; i < live->view_count; i++) {
		for (unsigned g = live->views[i].generation_count; g-- > 0 && r == 0;) {
			struct generation *generation = live->views[i].generations[g];

			if (generation->first_segment > taken)
				r = take_shared(live, generation);
			taken = MAX(taken, generation->first_segment);
		}
	}
	/* No reader can reach these, so older views do not count. */
	if (r == 0 && with_losses)
		r = take_losses(live, &live->views[live->view_count - 1].version->losses);
	if (r == 0)
		r = make_sources(live);
	if (r < 0)
		return r;

	if (live->shared_count > 0)
		live->shared_count = address_ranges_normalize(live->shared, live->shared_count);
	*ret = TAKE(live);
	return 0;
}

bool live_ranges_pin(const struct live_ranges *live, uint64_t segment)
{
	for (size_t i = 0; i < live->pinned_count; i++)
		if (segment >= live->pinned[i].first && segment <= live->pinned[i].last)
			return true;

	for (size_t i = 0; i < live->view_count; i++) {
		const struct view *view = &live->views[i];

		for (unsigned g = 0; g < view->generation_count; g++)
			if (segment >= view->generations[g]->first_segment &&
			    segment < view->generations[g]->end_segment)
				return true;
	}
	return false;
}

struct view_census live_ranges_views(const struct live_ranges *live)
{
	return live->census;
}

static int read_table(struct source *source, uint64_t from)
{
	struct table_handle *handle = source->handle;
	bool from_start = !source->reader && from <= handle->addresses.start;
	struct table *table;
	int r;

	if (from >= handle->addresses.end)
		return 0;

	if (!source->reader ||
	    address_segment(from) >
		    (uint64_t)address_segment(source->range.start) + SEGMENTS_READ_THROUGH) {
		address_reader_freep(&source->reader);
		source->reader = NULL;
		r = table_handle_open(handle, &table);
		if (r == 0)
			r = address_reader_new(handle->file, table_addresses(table), from,
					       &source->reader);
		if (r < 0)
			return r;
	}

	/* The bounds that this learns let later passes skip the table unread. */
	r = address_reader_next(source->reader, &source->range);
	if (r == 0)
		handle->addresses.end = MAX(from, source->range.end);
	if (r > 0 && from_start)
		handle->addresses.start = source->range.start;
	return r;
}

/* Compaction makes the list anew from the entries, or records which of them are lost. */
static int pass_unreadable(struct live_ranges *live, struct table_handle *handle)
{
	static const struct segment_bounds all = { 1, UINT32_MAX };

	WITH_MUTEX(&live->db->mutex);
	handle->rewrite = handle->unlisted = true;
	return pin(live, handle->segments.last > 0 ? handle->segments : all);
}

/* Moves the first source on; nothing before `from` is wanted of it. */
static int advance(struct live_ranges *live, uint64_t from)
{
	struct source *source = &live->heap[0];
	int r;

	if (source->handle) {
		r = read_table(source, from);
	} else {
		r = live->shared_next < live->shared_count;
		if (r > 0)
			source->range = live->shared[live->shared_next++];
	}

	if (error_is_damage(r))
		r = pass_unreadable(live, source->handle);
	if (r < 0)
		return r;

	if (r == 0) {
		address_reader_freep(&source->reader);
		*source = live->heap[--live->count];
	}
	if (live->count > 0)
		sift_down(live, 0);
	return 0;
}

int live_ranges_next(struct live_ranges *live, uint32_t segment, struct address_range *ret)
{
	uint64_t from = address_of(segment, 0);
	struct address_range found = { 0 };

	while (live->count > 0) {
		struct address_range range = live->heap[0].range;
		int r;

		if (address_segment(range.start) > segment ||
		    (found.end > 0 && range.start > found.end))
			break;

		if (range.start >= from && range.end > range.start) {
			if (found.end == 0)
				found.start = range.start;
			found.end = MAX(found.end, range.end);
		}
		r = advance(live, from);
		if (r < 0)
			return r;
	}
	if (found.end > 0)
		*ret = found;
	return found.end > 0;
}
