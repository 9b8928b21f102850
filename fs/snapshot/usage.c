/*
 * One walk gives every version of every extent, with the moments that see it: a run of snapshots,
 * and perhaps the present. The bytes that a version refers to are marked by who would still need
 * them. What a deletion frees is then all bytes less those that are needed without it, which is
 * right however extents came to be shared.
 */
#include "base/codec.h"
#include "core/view_totals.h"
#include "fs_usage.h"
#include "lsm_share.h"
#include "names/subtree.h"
#include "snapshot/pinned_view.h"
#include "snapshot/range_union.h"
#include "snapshot/tree_members.h"

enum mark {
	MARK_ANY,
	MARK_TREE,
	MARK_PRESENT,
	MARK_WITHOUT_TREE,
	MARK_WITHOUT_SELECTED,
};

/* Reading the clock for each extent would show in the time. */
#define PROGRESS_STEPS 256

struct survey {
	const struct fs_usage_request *request;
	uint64_t tree_id;  /* of the snapshot that the tree is in, or 0 */
	uint64_t id_shift; /* as in the table of snapshots */
	struct pinned_view pinned;
	struct tree_members tree;
	struct range_union ranges;
	struct fs_usage usage;
	uint64_t steps, ino_limit;

	/* Of this pass. A moment is a position among its snapshots, which the present follows. */
	size_t present, tree_moment;
	size_t *selected_before; /* for each moment and one more, how many before it are selected */
	uint64_t ino;            /* that `membership` is of */
	struct membership membership;
	unsigned marks;
};

static void survey_release(struct survey *survey)
{
	pinned_view_close(&survey->pinned);
	range_union_release(&survey->ranges);
	free(survey->selected_before);
}

static int step(struct survey *survey, uint64_t done, uint64_t total)
{
	const struct fs_usage_request *request = survey->request;

	if (!request->progress || survey->steps++ % PROGRESS_STEPS != 0)
		return 0;
	return request->progress(request->context, MIN(done, total), total);
}

/* ---- Sizes ---- */

/* A file with several names counts at the first of those in the tree. */
static int add_size(void *context, struct visit *visit, const struct inode *inode)
{
	struct survey *survey = context;
	struct membership membership = { .first = { visit->directory, visit->cookie } };
	int r = step(survey, 0, 0);

	if (r < 0 || !S_ISREG(inode->mode))
		return r;
	if (inode->links > 1)
		r = tree_members_find(&survey->tree, visit->ino, &membership);

	if (membership.first.parent == visit->directory &&
	    membership.first.cookie == visit->cookie) {
		survey->usage.files++;
		survey->usage.apparent += MIN(inode->size, INT64_MAX - survey->usage.apparent);
	}
	return r;
}

static int add_sizes(struct survey *survey)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct inode inode;
	int r = fs_view_get_inode(&survey->pinned.view, survey->tree.top, &value, &inode);

	if (r <= 0)
		return r ?: -ESTALE;
	if (S_ISDIR(inode.mode))
		return subtree_walk(&survey->pinned.view, survey->tree.top, 0,
				    &(struct visitor){ .enter = add_size, .context = survey });

	survey->usage.files = S_ISREG(inode.mode);
	survey->usage.apparent = inode.size;
	return 0;
}

/* ---- Stored bytes ---- */

static int place_moments(struct survey *survey, const struct lsm_history *history)
{
	const struct fs_id_range *range = survey->request->selected;
	size_t ranges_left = survey->request->selected_count, count;
	const struct lsm_snapshot_info *snapshots = lsm_history_snapshots(history, &count);
	size_t *before = calloc(count + 2, sizeof(*before));

	if (!before)
		return -ENOMEM;

	free(survey->selected_before);
	survey->selected_before = before;
	survey->present = survey->tree_moment = count;
	for (size_t i = 0; i < count; i++) {
		uint64_t id = snapshots[i].id + survey->id_shift;

		for (; ranges_left > 0 && range->last < id; ranges_left--)
			range++;
		before[i + 1] = before[i] + (ranges_left > 0 && range->first <= id);
		if (id == survey->tree_id)
			survey->tree_moment = i;
	}
	before[count + 1] = before[count];
	return survey->tree_id != 0 && survey->tree_moment == count ? -ESTALE : 0;
}

static int choose_marks(struct survey *survey, const struct lsm_lifetime *extent, uint64_t ino)
{
	size_t moments = extent->end - extent->first;
	size_t selected =
		survey->selected_before[extent->end] - survey->selected_before[extent->first];
	bool in_tree = survey->tree.top != 0 && extent->first <= survey->tree_moment &&
		       survey->tree_moment < extent->end;

	if (in_tree && survey->ino != ino) {
		int r = tree_members_find(&survey->tree, ino, &survey->membership);

		if (r < 0)
			return r;
		survey->ino = ino;
	}
	in_tree = in_tree && survey->membership.inside;

	survey->marks = 1U << MARK_ANY;
	if (in_tree)
		survey->marks |= 1U << MARK_TREE;
	if (extent->end > survey->present)
		survey->marks |= 1U << MARK_PRESENT;
	if (!in_tree || moments > 1 || survey->membership.outside)
		survey->marks |= 1U << MARK_WITHOUT_TREE;
	if (selected < moments)
		survey->marks |= 1U << MARK_WITHOUT_SELECTED;
	return 0;
}

static int add_range(void *context, uint64_t start, uint64_t end)
{
	struct survey *survey = context;

	return range_union_add(&survey->ranges, start, end, survey->marks);
}

static int add_extent(struct survey *survey, const struct lsm_lifetime *extent)
{
	uint64_t ino = extent->key_size >= KEY_PREFIX_SIZE ? load_be64(extent->key) : 0;
	int r = step(survey, ino, survey->ino_limit) ?: choose_marks(survey, extent, ino);

	if (r == 0)
		r = engine_result(lsm_value_ranges(extent->value, add_range, survey));

	/* A value in the tables is shared with no other, and the first pass counts it. */
	for (unsigned mark = 0; r == 0 && survey->ranges.low == 0 && mark < RANGE_MARKS; mark++)
		if (survey->marks >> mark & 1)
			survey->ranges.bytes[mark] += extent->value->size;
	return MIN(r, 0);
}

static int make_pass(struct survey *survey, struct lsm *db)
{
	CLEANUP(lsm_history_freep) struct lsm_history *history = NULL;
	struct lsm_lifetime extent;
	int r = engine_result(lsm_history_new(db, TREE_DATA, &history))
			?: place_moments(survey, history);

	while (r == 0 && (r = engine_result(lsm_history_next(history, &extent))) > 0)
		r = add_extent(survey, &extent);
	return r;
}

/* Extents come by inode number, so that is the measure of progress. 0 if it is not known. */
static uint64_t read_ino_limit(const struct fs_view *view)
{
	uint64_t limit;

	return fs_view_get_lease(view, &limit) == 0 ? limit : 0;
}

int fs_usage(struct fs *fs, const struct fs_usage_request *request, struct fs_usage *ret)
{
	CLEANUP(survey_release)
	struct survey survey = {
		.request = request,
		.tree_id = request->ino / FS_INO_LIMIT,
		.id_shift = fs->snapshots.id_shift,
		.tree = { &survey.pinned.view, .top = ino_stored(request->ino) },
		.ino_limit = read_ino_limit(&fs->live),
	};
	const uint64_t *bytes = survey.ranges.bytes;
	int r = 0;

	if (request->ino == FS_SNAPSHOTS_INO)
		return -EINVAL;

	range_union_init(&survey.ranges, request->memory_size ?: fs->options.lsm.cache_size / 2);
	if (request->ino != 0)
		r = pinned_view_open(&survey.pinned, fs, survey.tree_id) ?: add_sizes(&survey);
	for (bool again = true; r == 0 && again; again = range_union_end_pass(&survey.ranges))
		r = make_pass(&survey, fs->live.db);
	if (r < 0)
		return r;

	survey.usage.stored = bytes[MARK_TREE];
	survey.usage.unshared = bytes[MARK_ANY] - bytes[MARK_WITHOUT_TREE];
	survey.usage.snapshots_only = bytes[MARK_ANY] - bytes[MARK_PRESENT];
	survey.usage.selected_only = bytes[MARK_ANY] - bytes[MARK_WITHOUT_SELECTED];
	*ret = survey.usage;
	return 0;
}
