#include "merge/plan.h"

#include "attr/rights.h"
#include "format/order.h"
#include "merge/listener.h"
#include "merge/permission.h"
#include "merge/verify.h"

#define PLAN_BYTES_MAX (64 * MIB)
/* Each gets a nanosecond of its own, so all stay within half a millisecond. */
#define MTIMES_MAX 500000

#define TEXT_OF(number) #number
#define EXPANDED_TEXT_OF(number) TEXT_OF(number)
#define CHANGES_MAX_TEXT EXPANDED_TEXT_OF(FS_CHANGES_MAX)

void plan_release(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		free(plan->steps[i].path);
	free(plan->steps);
	free(plan->mtimes);
	lookup_counts_release(&plan->partners);
	lookup_counts_release(&plan->claims);
	*plan = (struct plan){ 0 };
}

static int add_step(struct plan *plan, const struct pairing *pairing, enum step_action action,
		    enum fs_difference_kind kind)
{
	size_t path_size = strlen(pairing->path) + 1, name_size = strlen(pairing->name) + 1;
	char *text;

	plan->bytes += path_size + name_size;
	if (plan->count == FS_CHANGES_MAX || plan->bytes > PLAN_BYTES_MAX)
		return refuse(plan->listener, -E2BIG, NULL,
			      "one step can make " CHANGES_MAX_TEXT " changes, with 64 MiB of "
			      "paths and attributes, and this needs more");
	if (ARRAY_RESERVE(plan->steps, plan->capacity, plan->count + 1) < 0)
		return -ENOMEM;

	text = malloc(path_size + name_size);
	if (!text)
		return -ENOMEM;

	memcpy(text, pairing->path, path_size);
	plan->steps[plan->count++] = (struct step){
		.action = action,
		.kind = kind,
		.type = (pairing->want->ino != 0 ? pairing->want : pairing->have)->inode.mode,
		.directory = pairing->directory,
		.have = pairing->have->ino,
		.want = pairing->want->ino,
		.path = text,
		.name = memcpy(text + path_size, pairing->name, name_size),
	};
	return 0;
}

int plan_note(struct plan *plan, const struct pairing *pairing, enum fs_difference_kind kind)
{
	plan->conflicts += kind == FS_DIFFERENCE_CONFLICT;
	return add_step(plan, pairing, STEP_NONE, kind);
}

/* ---- Whole trees that come and go ---- */

struct wanted_walk {
	const char *only;
	int (*visit)(void *context, const struct place *place);
	void *context;
};

/* Whether one path is the other, or leads to it. */
static bool is_on_the_way(const char *a, const char *b)
{
	size_t size = MIN(strlen(a), strlen(b));
	char next = a[size] ?: b[size];

	return size == 0 || (memcmp(a, b, size) == 0 && (next == '\0' || next == '/'));
}

static int visit_wanted(void *context, const struct place *place)
{
	const struct wanted_walk *walk = context;

	if (walk->only && !is_on_the_way(walk->only, place->path))
		return 0;
	return walk->visit(walk->context, place) ?: node_is_directory(&place->nodes[0]);
}

static int walk_one(struct plan *plan, const struct node *top, const char *path,
		    int (*visit)(void *context, const struct place *place), void *context)
{
	return lockstep_walk(&(struct lockstep){
		.fs = plan->fs,
		.tops = { top },
		.top_path = path,
		.visited = &plan->visited,
		.listener = plan->listener,
		.visit = visit,
		.context = context,
	});
}

int plan_walk_wanted(struct plan *plan, const struct node *want, const char *path,
		     int (*visit)(void *context, const struct place *place), void *context)
{
	return walk_one(plan, want, path, visit_wanted,
			&(struct wanted_walk){ plan->only, visit, context });
}

struct tree_check {
	struct plan *plan;
	struct node directory; /* that holds the entry at hand */
};

static void tree_check_release(struct tree_check *check)
{
	node_release(&check->directory);
}

static int load_directory(struct tree_check *check, const struct place *place)
{
	const struct fs_view *view = place->nodes[0].view;

	if (place->depth == 0 ||
	    (check->directory.view == view && check->directory.ino == place->directories[0]))
		return 0;
	return node_load(&check->directory, view, place->directories[0]);
}

static int check_removal(void *context, const struct place *place)
{
	struct tree_check *check = context;
	int r = load_directory(check, place);

	if (r == 0)
		r = may_set_entry(check->plan->listener, &check->directory, &place->nodes[0],
				  place->path);
	return r ?: node_is_directory(&place->nodes[0]);
}

static int note_mtime(struct plan *plan, const struct node *node)
{
	if (plan->is_restore || node_is_directory(node) || plan->mtime_count == MTIMES_MAX)
		return 0;
	if (ARRAY_RESERVE(plan->mtimes, plan->mtime_capacity, plan->mtime_count + 1) < 0)
		return -ENOMEM;

	plan->mtimes[plan->mtime_count++] = node->inode.mtime;
	return 0;
}

static int check_copy(void *context, const struct place *place)
{
	struct tree_check *check = context;
	const struct fs_listener *listener = check->plan->listener;
	const struct node *original = &place->nodes[0];
	int r = load_directory(check, place) ?: may_read(listener, original, place->path);

	r = r ?: may_copy(listener, original, check->directory.inode.gid, place->path);
	/* A restore always keeps what it replaces, in its snapshot. */
	if (r == 0 && !check->plan->is_restore)
		r = verify_data(check->plan, original);
	return r ?: note_mtime(check->plan, original);
}

static int plan_exchange(struct plan *plan, const struct pairing *pairing,
			 enum fs_difference_kind kind)
{
	CLEANUP(tree_check_release) struct tree_check removal = { .plan = plan };
	CLEANUP(tree_check_release) struct tree_check copy = { .plan = plan };
	const struct node *have = pairing->have, *want = pairing->want;
	int r = node_load(&removal.directory, plan->present, pairing->directory);

	if (r < 0)
		return r;

	copy.directory = removal.directory;
	r = may_set_entry(plan->listener, &removal.directory, have, pairing->path);
	if (r == 0 && node_is_directory(have))
		r = walk_one(plan, have, pairing->path, check_removal, &removal);
	if (r == 0 && want->ino != 0)
		r = plan_walk_wanted(plan, want, pairing->path, check_copy, &copy);
	return r ?: add_step(plan, pairing, STEP_EXCHANGE, kind);
}

/* ---- Inodes that stay ---- */

static bool maps_to_another(const struct lookup_counts *map, uint64_t from, uint64_t to)
{
	const struct lookup_count *entry = lookup_counts_find(map, from);

	return entry && entry->count != to;
}

static int map(struct lookup_counts *map, const struct node *from, const struct node *to)
{
	struct lookup_count *entry;

	if (!node_has_several_names(from))
		return 0;

	entry = lookup_counts_add(map, from->ino);
	if (!entry)
		return -ENOMEM;

	entry->count = to->ino & LOOKUP_COUNT_MAX;
	return 0;
}

/* Whether one of the two has been paired with a third, under another name. */
static bool is_linked_otherwise(const struct plan *plan, const struct pairing *pairing)
{
	uint64_t have = pairing->have->ino, want = pairing->want->ino;

	return maps_to_another(&plan->partners, want, have) ||
	       maps_to_another(&plan->claims, have, want);
}

int plan_keep(struct plan *plan, const struct pairing *pairing)
{
	const struct node *have = pairing->have, *want = pairing->want;

	/* A protected file takes no new name. */
	if (is_linked_otherwise(plan, pairing) || inode_is_protected(&have->inode))
		return 0;
	return map(&plan->partners, want, have) ?: map(&plan->claims, have, want);
}

static int count_xattr(void *context, struct slice name, const struct lsm_value *value)
{
	((struct plan *)context)->bytes += name.size + value->size;
	return 0;
}

static int plan_update(struct plan *plan, const struct pairing *pairing,
		       enum fs_difference_kind kind)
{
	int r = may_update(plan->listener, pairing->have, pairing->want, pairing->path);

	r = r ?: node_each_xattr(pairing->want, count_xattr, plan);
	r = r ?: plan_keep(plan, pairing);
	return r ?: add_step(plan, pairing, STEP_UPDATE, kind);
}

/* A directory that others write to is restored without its time, as by hand. */
static bool differs_in_mtime(const struct plan *plan, const struct pairing *pairing)
{
	const struct fs_listener silent = { .caller = plan->listener->caller };

	return plan->is_restore &&
	       !same_time(pairing->have->inode.mtime, pairing->want->inode.mtime) &&
	       (!node_is_directory(pairing->have) ||
		may_update(&silent, pairing->have, pairing->want, NULL) == 0);
}

int plan_match(struct plan *plan, const struct pairing *pairing)
{
	const struct node *have = pairing->have, *want = pairing->want;
	enum fs_difference_kind kind;
	int same;

	if (have->ino == 0 || want->ino == 0)
		return plan_exchange(plan, pairing,
				     have->ino == 0 ? FS_DIFFERENCE_ADDED : FS_DIFFERENCE_REMOVED);

	same = same_contents(have, want);
	if (same <= 0)
		return same ?: plan_exchange(plan, pairing, FS_DIFFERENCE_CHANGED);

	same = same_attributes(have, want);
	if (same < 0)
		return same;

	kind = same ? FS_DIFFERENCE_TOUCHED : FS_DIFFERENCE_CHANGED;
	if (is_linked_otherwise(plan, pairing))
		return plan_exchange(plan, pairing, kind);
	if (same && !differs_in_mtime(plan, pairing))
		return plan_keep(plan, pairing);

	/* Its other names must not get the attributes of what may be another file. */
	if (node_has_several_names(have) && have->ino != want->ino)
		return plan_exchange(plan, pairing, kind);
	return plan_update(plan, pairing, kind);
}

int plan_report(const struct plan *plan, bool only_conflicts)
{
	int r = 0;

	for (size_t i = 0; i < plan->count && r == 0; i++) {
		const struct step *step = &plan->steps[i];

		if (only_conflicts ? step->kind == FS_DIFFERENCE_CONFLICT
				   : step->kind != FS_DIFFERENCE_TOUCHED || !S_ISDIR(step->type))
			r = listener_report(plan->listener, step->kind, step->type, step->path);
	}
	return r;
}
