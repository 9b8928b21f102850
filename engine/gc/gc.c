#include "gc/gc.h"

#include "gc/live.h"
#include "log/pack.h"

#define VICTIMS_MAX 256
/* This many files of under a sixteenth of a segment are packed together, dead or not. */
#define SMALL_FILES_TO_PACK 32

struct member {
	uint32_t segment;
	size_t file; /* its index */
};

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return (a->segment > b->segment) - (a->segment < b->segment);
}

/* The segments that the files hold, in order, in an array to free(). */
static int list_members(struct value_file *const *files, size_t file_count, struct member **ret,
			size_t *count)
{
	size_t capacity = 0;

	for (size_t i = 0; i < file_count; i++) {
		const struct value_file_info *info = &files[i]->info;

		if (ARRAY_RESERVE(*ret, capacity, *count + info->member_count) < 0)
			return -ENOMEM;
		for (size_t m = 0; m < info->member_count; m++)
			(*ret)[(*count)++] = (struct member){ info->members[m].segment, i };
	}
	if (*count > 0)
		qsort(*ret, *count, sizeof(**ret), compare_members);
	return 0;
}

static uint64_t dead_bytes(const struct value_file *file)
{
	return file->info.payload - file->live;
}

static void note_reclaimable(struct value_file *const *files, size_t count,
			     struct gc_result *result)
{
	uint64_t total = 0, dead = 0;

	for (size_t i = 0; i < count; i++) {
		total += files[i]->info.payload;
		dead += dead_bytes(files[i]);
	}

	result->early_flush_bytes = dead > total / 8 ? total / 32 : 0;
	result->dead_bytes = dead;
}

int gc_mark_live(struct version_set *versions, struct compactor *compactor, struct held_states *ret)
{
	CLEANUP(live_ranges_freep) struct live_ranges *live = NULL;
	CLEANUP(freep) struct value_file **files = NULL;
	CLEANUP(freep) struct member *members = NULL;
	CLEANUP(freep) uint64_t *sums = NULL;
	size_t count = 0, member_count = 0;
	int r;

	/* The files before the roots: one committed later may be known only to later tables. */
	r = value_store_list(version_set_values(versions), &files, &count);
	if (r == 0)
		r = list_members(files, count, &members, &member_count);
	if (r == 0)
		r = (sums = calloc(count + 1, sizeof(*sums)))
			    ? live_ranges_new(versions, compactor, true, &live)
			    : -ENOMEM;

	for (size_t i = 0; i < member_count && r == 0; i++) {
		struct address_range range;

		if (env_is_closing(version_set_env(versions)))
			return -ECANCELED;
		while ((r = live_ranges_next(live, members[i].segment, &range)) > 0)
			sums[members[i].file] += range.end - range.start;
		if (live_ranges_pin(live, members[i].segment))
			sums[members[i].file] += files[members[i].file]->info.payload;
	}
	if (r != 0)
		return r;

	for (size_t i = 0; i < count; i++) {
		files[i]->live = MIN(files[i]->live, sums[i]);
		files[i]->passed_over = false;
	}
	*ret = live_ranges_held(live);
	return 0;
}

/*
 * A rewrite downloads an evicted file, and uploads its live bytes again. That pays if half of it
 * is dead, or if nothing else keeps the store below its capacity. On a full host it only harms.
 */
static void spare_evicted(struct env *env, enum urgency urgency, uint64_t room,
			  struct value_file *const *files, size_t count)
{
	uint64_t capacity = env->options.capacity, ample = 2 * options_reserve(&env->options);
	bool capped = capacity > 0 && space_used(env->space) + ample > capacity;
	bool possible = env->remote.is_reachable(env->remote.context) && (capped || room >= ample);

	for (size_t i = 0; i < count; i++) {
		struct value_file *file = files[i];
		bool pays = dead_bytes(file) >= file->live || (capped && urgency == URGENCY_FULL);

		file->spared = file->live > 0 && !(possible && pays) &&
			       env->remote.is_evicted(env->remote.context, &file->info.identity);
	}
}

static uint64_t gain(const struct value_file *file)
{
	return file->spared ? 0 : dead_bytes(file);
}

static double dead_share(const struct value_file *file)
{
	return file->info.payload > 0 ? (double)gain(file) / (double)file->info.payload : 1;
}

static int compare_deadest_first(const void *left, const void *right)
{
	const struct value_file *a = *(struct value_file *const *)left;
	const struct value_file *b = *(struct value_file *const *)right;

	if (dead_share(a) != dead_share(b))
		return dead_share(a) > dead_share(b) ? -1 : 1;
	return a->info.members[0].segment < b->info.members[0].segment ? -1 : 1;
}

/* Copying less often copies less, so the busier the store, the more dead space it tolerates. */
static bool too_much_is_dead(const struct env *env, enum urgency urgency,
			     struct value_file *const *files, size_t count)
{
	uint64_t unit = env->options.segment_size, total = 0, dead = 0;

	for (size_t i = 0; i < count; i++) {
		total += files[i]->info.payload;
		dead += gain(files[i]);
	}
	if (urgency == URGENCY_BUSY)
		return dead > total / 4 + unit;
	return urgency == URGENCY_FULL || dead > total / 12 + MIN(unit / 8, total / 2);
}

/* Only files nearly as dead as the deadest are copied. One that cannot be sets no standard. */
static double least_dead_share(struct value_file *const *files, size_t count)
{
	size_t deadest = 0;

	while (deadest + 1 < count && files[deadest]->passed_over)
		deadest++;
	return MAX(dead_share(files[deadest]) * 3 / 4, 1.0 / 32);
}

/* Moves the victims to the front of `files`, which is sorted, and returns how many there are. */
static size_t choose_victims(const struct env *env, enum urgency urgency, uint64_t room,
			     struct value_file **files, size_t count, const char **cause)
{
	uint64_t unit = env->options.segment_size, live = 0;
	bool wasteful = too_much_is_dead(env, urgency, files, count);
	double floor = least_dead_share(files, count);
	size_t chosen = 0, small = 0;

	*cause = "nothing in them is live";
	while (chosen < count && files[chosen]->live == 0)
		chosen++;
	if (chosen > 0)
		return chosen;

	for (size_t i = 0; i < count; i++)
		small += files[i]->info.size < unit / 16 && !files[i]->spared;

	*cause = wasteful ? "they are partly dead" : "they are small";
	for (size_t i = 0; i < count && chosen < VICTIMS_MAX; i++) {
		struct value_file *file = files[i];
		bool wanted = (wasteful && dead_share(file) >= floor) ||
			      (small >= SMALL_FILES_TO_PACK && file->info.size < unit / 16);

		if (!wanted || file->spared || file->passed_over ||
		    live + file->live > room - room / 8 || (chosen > 0 && live + file->live > unit))
			continue;

		live += file->live;
		files[i] = files[chosen];
		files[chosen++] = file;
	}
	/* One small file alone would be copied for ever. */
	return chosen == 1 && !(wasteful && dead_share(files[0]) >= floor) ? 0 : chosen;
}

struct rewrite {
	struct version_set *versions;
	struct compactor *compactor;
	struct value_file **victims;
	size_t count;
	struct address_range *ranges;
	size_t range_count, range_capacity;
};

static void rewrite_release(struct rewrite *rewrite)
{
	free(rewrite->ranges);
}

/* Leaves no victims if one of them must stay whole, so that the others get a turn without it. */
static int collect_ranges(struct rewrite *rewrite)
{
	CLEANUP(live_ranges_freep) struct live_ranges *live = NULL;
	CLEANUP(freep) struct member *members = NULL;
	size_t count = 0;
	int r = live_ranges_new(rewrite->versions, rewrite->compactor, true, &live)
			?: list_members(rewrite->victims, rewrite->count, &members, &count);

	for (size_t i = 0; i < count && r == 0; i++) {
		struct address_range range;

		while ((r = live_ranges_next(live, members[i].segment, &range)) > 0) {
			if (ARRAY_RESERVE(rewrite->ranges, rewrite->range_capacity,
					  rewrite->range_count + 1) < 0)
				return -ENOMEM;
			rewrite->ranges[rewrite->range_count++] = range;
		}
		if (live_ranges_pin(live, members[i].segment)) {
			rewrite->victims[members[i].file]->passed_over = true;
			rewrite->count = 0;
		}
	}
	if (rewrite->count == 0)
		rewrite->range_count = 0;
	return r;
}

static void blame(struct env *env, struct rewrite *rewrite, uint32_t segment, int error)
{
	for (size_t i = 0; i < rewrite->count; i++) {
		const struct value_file_info *info = &rewrite->victims[i]->info;

		for (size_t m = 0; m < info->member_count; m++) {
			if (info->members[m].segment != segment)
				continue;
			rewrite->victims[i]->passed_over = true;
			env_warn(env, "cannot reclaim %s: %s",
				 file_name_of(info->identity.kind, info->identity.number).text,
				 lsm_strerror(error));
		}
	}
}

/* Leaves no victims if one of them cannot be read, so that the others get a turn without it. */
static int copy_live_bytes(struct env *env, struct rewrite *rewrite, struct value_file **ret)
{
	struct pack_job job = { .env = env,
				.values = version_set_values(rewrite->versions),
				.limiter = env->limiter };
	int r = collect_ranges(rewrite);

	if (r < 0 || rewrite->range_count == 0)
		return r;

	job.number = env_new_file_number(env);
	job.ranges = rewrite->ranges;
	job.range_count = rewrite->range_count;
	r = pack_write(&job, ret);
	if (r == 0 || !job.unreadable)
		return r;

	blame(env, rewrite, address_segment(job.unreadable->start), r);
	rewrite->count = 0;
	return 0;
}

int gc_rewrite(struct version_set *versions, struct compactor *compactor, enum urgency urgency,
	       uint64_t room, struct gc_result *result)
{
	CLEANUP(value_file_freep) struct value_file *pack = NULL;
	CLEANUP(freep) struct value_file **files = NULL;
	CLEANUP(rewrite_release) struct rewrite rewrite = { versions, .compactor = compactor };
	struct env *env = version_set_env(versions);
	struct version_edit edit = { .cause = "reclamation" };
	size_t count = 0;
	int r = value_store_list(version_set_values(versions), &files, &count);

	if (r < 0)
		return r;
	note_reclaimable(files, count, result);
	if (count == 0)
		return 0;

	spare_evicted(env, urgency, room, files, count);
	qsort(files, count, sizeof(*files), compare_deadest_first);
	rewrite.victims = files;
	rewrite.count = choose_victims(env, urgency, room, files, count, &result->job.cause);
	if (rewrite.count == 0)
		return 0;

	r = files[0]->live > 0 ? copy_live_bytes(env, &rewrite, &pack) : 0;
	if (r < 0 || rewrite.count == 0)
		return r < 0 ? r : 1;

	for (size_t i = 0; i < rewrite.count; i++)
		result->job.bytes_in += files[i]->info.size;
	result->job.bytes_out = pack ? pack->info.size : 0;

	edit.reclaimed = files;
	edit.reclaimed_count = rewrite.count;
	edit.pack = pack;
	r = version_set_apply(versions, &edit);
	if (r == 0)
		pack = NULL;
	else if (pack)
		store_file_retire(pack->file);
	return r < 0 ? r : 1;
}
