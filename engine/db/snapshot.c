#include "db/commit.h"

static struct named_snapshot *named_of(struct list *link)
{
	return container_of(link, struct named_snapshot, link);
}

void snapshots_init(struct snapshots *snapshots)
{
	list_init(&snapshots->all);
	list_init(&snapshots->named);
	snapshots->epoch = 1;
}

void snapshots_release(struct snapshots *snapshots)
{
	for (struct list *link = snapshots->named.next, *next; link != &snapshots->named;
	     link = next) {
		next = link->next;
		name_set_remove(&snapshots->by_name, named_of(link)->info.name);
		free(named_of(link));
	}
}

int snapshots_restore(struct lsm *db, const struct lsm_snapshot_info *info)
{
	struct named_snapshot *named = malloc(sizeof(*named));

	if (!named)
		return -ENOMEM;

	*named =
		(struct named_snapshot){ .snapshot = { db, .seq = info->sequence }, .info = *info };
	if (name_set_add(&db->snapshots.by_name, named->info.name) < 0) {
		free(named);
		return -ENOMEM;
	}
	list_append(&db->snapshots.all, &named->snapshot.link);
	list_append(&db->snapshots.named, &named->link);
	return 0;
}

int snapshot_list_take(struct lsm *db, struct snapshot_list *ret)
{
	struct snapshot_list list = { 0 };
	size_t capacity = 0;

	WITH_MUTEX(&db->mutex);
	list_for_each(link, &db->snapshots.all) {
		const struct lsm_snapshot *snapshot = container_of(link, struct lsm_snapshot, link);
		uint64_t seq = snapshot->seq;

		if (snapshot->of_transaction && list.keep_deletes_from == 0)
			list.keep_deletes_from = seq + 1;
		if (list.count > 0 && list.seqs[list.count - 1] == seq)
			continue;
		if (ARRAY_RESERVE(list.seqs, capacity, list.count + 1) < 0) {
			free(list.seqs);
			return -ENOMEM;
		}
		list.seqs[list.count++] = seq;
	}
	list.epoch = db->snapshots.epoch;
	*ret = list;
	return 0;
}

void snapshot_list_release(struct snapshot_list *list)
{
	free(list->seqs);
}

uint64_t snapshots_first_seeing(struct snapshots *snapshots, uint64_t seq)
{
	list_for_each(link, &snapshots->all) {
		uint64_t viewer = container_of(link, struct lsm_snapshot, link)->seq;

		if (viewer >= seq)
			return viewer;
	}
	return SEQ_MAX;
}

uint64_t snapshot_list_first_seeing(const struct snapshot_list *list, uint64_t seq)
{
	size_t low = 0, high = list->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (list->seqs[middle] < seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list->count ? list->seqs[low] : SEQ_MAX;
}

void snapshot_hold_present(struct lsm *db, struct lsm_snapshot *snapshot)
{
	WITH_MUTEX(&db->mutex);
	snapshot->db = db;
	snapshot->seq = lsm_sequence(db);
	list_append(&db->snapshots.all, &snapshot->link);
}

void snapshot_let_go(struct lsm_snapshot *snapshot)
{
	struct lsm *db = snapshot->db;

	WITH_MUTEX(&db->mutex);
	list_remove(&snapshot->link);
	db->snapshots.epoch++;
	if (snapshot->seq < db->counters.last_seq)
		upkeep_note_garbage(&db->upkeep);
}

int lsm_snapshot_new(struct lsm *db, struct lsm_snapshot **ret)
{
	struct lsm_snapshot *snapshot = calloc(1, sizeof(*snapshot));

	if (!snapshot)
		return -ENOMEM;

	snapshot_hold_present(db, snapshot);
	*ret = snapshot;
	return 0;
}

void lsm_snapshot_release(struct lsm_snapshot *snapshot)
{
	if (snapshot)
		snapshot_let_go(snapshot);
	free(snapshot);
}

uint64_t lsm_snapshot_sequence(const struct lsm_snapshot *snapshot)
{
	return snapshot->seq;
}

/* Under either mutex. */
static struct named_snapshot *find_named(struct lsm *db, const char *name)
{
	struct named_snapshot *named = name_set_find(&db->snapshots.by_name, name,
						     offsetof(struct named_snapshot, info.name));

	/* A name is entered before its snapshot is durable, since entering it may fail. */
	return named && named->link.next ? named : NULL;
}

static int enter_name(struct lsm *db, const struct named_snapshot *named)
{
	WITH_MUTEX(&db->mutex);
	return name_set_add(&db->snapshots.by_name, named->info.name);
}

static void remove_name(struct lsm *db, const struct named_snapshot *named)
{
	WITH_MUTEX(&db->mutex);
	name_set_remove(&db->snapshots.by_name, named->info.name);
}

static int record_named(struct lsm *db, struct named_snapshot *named)
{
	struct item item = { .tag = ITEM_SNAPSHOT };
	struct edit edit = { .cause = "snapshot created", .item = &item };
	int r;

	named->info.id = db->counters.next_snapshot;
	named->info.sequence = named->snapshot.seq;
	named->info.created_ns = context_realtime_ns(&db->context);
	item.snapshot = named->info;

	/* Otherwise a crash could give its sequence numbers to other writes. */
	r = log_sync(db->log, named->snapshot.seq);
	return r < 0 ? r : db_commit(db, &edit);
}

static int create_named(struct lsm *db, const char *name, struct lsm_snapshot_info *ret)
{
	CLEANUP(freep) struct named_snapshot *named = NULL;
	int r = db_writable(db);

	if (r < 0)
		return r;
	if (*name == '\0')
		return -EINVAL;
	if (strlen(name) > LSM_NAME_MAX)
		return -ENAMETOOLONG;

	WITH_MUTEX(&db->commit_mutex);
	if (find_named(db, name))
		return -EEXIST;

	named = calloc(1, sizeof(*named));
	if (!named)
		return -ENOMEM;

	slice_copy_to(slice_of_string(name), named->info.name);
	r = enter_name(db, named);
	if (r < 0)
		return r;

	snapshot_hold_present(db, &named->snapshot);
	r = record_named(db, named);
	if (r < 0) {
		remove_name(db, named);
		snapshot_let_go(&named->snapshot);
		return r;
	}

	if (ret)
		*ret = named->info;
	pthread_mutex_lock(&db->mutex);
	list_append(&db->snapshots.named, &TAKE(named)->link);
	pthread_mutex_unlock(&db->mutex);
	return 0;
}

int lsm_snapshot_create(struct lsm *db, const char *name, struct lsm_snapshot_info *ret)
{
	int r = create_named(db, name, ret);

	if (r != -ENOSPC)
		return r;

	r = upkeep_free_space(db, sizeof(*ret), SPACE_ORDINARY);
	return r < 0 && r != -ENOSPC ? r : create_named(db, name, ret);
}

static void forget_named(struct lsm *db, struct named_snapshot *named)
{
	remove_name(db, named);
	pthread_mutex_lock(&db->mutex);
	list_remove(&named->link);
	pthread_mutex_unlock(&db->mutex);
	snapshot_let_go(&named->snapshot);
	free(named);
}

void snapshots_forget_after(struct lsm *db, uint64_t seq)
{
	struct list *head = &db->snapshots.named;

	for (struct list *link = head->next, *next; link != head; link = next) {
		next = link->next;
		if (named_of(link)->snapshot.seq > seq)
			forget_named(db, named_of(link));
	}
}

int lsm_snapshot_delete(struct lsm *db, const char *name)
{
	struct item item = { .tag = ITEM_DROP_SNAPSHOT };
	struct edit edit = { .cause = "snapshot deleted", .item = &item };
	struct named_snapshot *named;
	int r = db_writable(db);

	if (r < 0)
		return r;

	WITH_MUTEX(&db->commit_mutex);
	named = find_named(db, name);
	if (!named)
		return -ENOENT;

	item.snapshot.id = named->info.id;
	r = db_commit(db, &edit);
	if (r == 0)
		forget_named(db, named);
	return r;
}

int lsm_snapshot_open(struct lsm *db, const char *name, struct lsm_snapshot **ret,
		      struct lsm_snapshot_info *info)
{
	WITH_MUTEX(&db->mutex);
	struct named_snapshot *named = find_named(db, name);
	struct lsm_snapshot *snapshot;

	if (!named)
		return 0;

	snapshot = malloc(sizeof(*snapshot));
	if (!snapshot)
		return -ENOMEM;

	*snapshot = (struct lsm_snapshot){ db, .seq = named->snapshot.seq };
	list_append(&named->snapshot.link, &snapshot->link);
	if (info)
		*info = named->info;
	*ret = snapshot;
	return 1;
}

int lsm_snapshot_list(struct lsm *db, struct lsm_snapshot_info **ret, size_t *count)
{
	struct lsm_snapshot_info *infos;
	size_t found = 0;

	WITH_MUTEX(&db->mutex);
	list_for_each(link, &db->snapshots.named)
		found++;

	infos = calloc(found + 1, sizeof(*infos));
	if (!infos)
		return -ENOMEM;

	*ret = infos;
	*count = found;
	list_for_each(link, &db->snapshots.named)
		*infos++ = named_of(link)->info;
	return 0;
}
