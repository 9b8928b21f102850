#include "db/db.h"

struct view *view_ref(struct view *view)
{
	atomic_fetch_add_explicit(&view->refs, 1, memory_order_relaxed);
	return view;
}

struct view *view_acquire(struct lsm *db, uint64_t *seq)
{
	/* Together, so that the view holds every write up to the number. */
	WITH_MUTEX(&db->view_mutex);
	if (seq)
		*seq = lsm_sequence(db);
	return view_ref(db->view);
}

void view_unref(struct view *view)
{
	if (atomic_fetch_sub_explicit(&view->refs, 1, memory_order_acq_rel) > 1)
		return;

	pthread_mutex_lock(&view->db->view_mutex);
	list_remove(&view->link);
	pthread_mutex_unlock(&view->db->view_mutex);

	for (unsigned i = 0; i < view->generation_count; i++)
		generation_unref(view->generations[i]);
	version_unref(view->version);
	free(view);
}

struct view *view_install(struct lsm *db, struct view *memory, const struct view_change *change)
{
	struct view *old = db->view, *view = memory;

	*view = (struct view){ .refs = 1, .db = db, .serial = old ? old->serial + 1 : 1 };
	if (change->newest)
		view->generations[view->generation_count++] = generation_ref(change->newest);
	for (unsigned i = 0; old && i < old->generation_count - change->drop_oldest; i++)
		view->generations[view->generation_count++] = generation_ref(old->generations[i]);
	view->version = version_ref(change->version || !old ? change->version : old->version);

	WITH_MUTEX(&db->view_mutex);
	list_append(&db->views, &view->link);
	db->view = view;
	db->flushes_queue = view->generation_count == GENERATIONS_MAX;
	return old;
}
