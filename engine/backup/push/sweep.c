/*
 * Dead objects. A head lists them with the time of their death, so the grace period holds
 * whoever is the writer by then. remote/head.h says why deleting them is safe.
 */
#include "backup/parallel_for.h"
#include "backup/push/session.h"
#include "remote/fetch/tier.h"

/* So that a mount that lasts for months notices objects that were deleted behind its back. */
#define LISTING_LIFETIME_NS (3600 * NS_PER_S)

static int note_object(void *context, const struct lsm_object_info *info)
{
	struct session *session = context;
	struct listed_object found = { .size = info->size };

	/* What is not ours is left alone. */
	if (!object_name_parse(info->name, &found.object))
		return 0;
	if (ARRAY_RESERVE(session->listed, session->listed_capacity, session->listed_count + 1) < 0)
		return -ENOMEM;

	session->listed[session->listed_count++] = found;
	return 0;
}

int session_list_objects(struct session *session)
{
	struct lsm_objects *objects = session->objects;
	uint64_t now_ns = env_now_ns(db_env(session->db)), last_epoch;
	int r;

	session->listed_count = 0;
	if (session->head_is_complete && now_ns - session->listed_ns < LISTING_LIFETIME_NS)
		return 0;

	session->head_is_complete = false;
	session->listed_ns = now_ns;
	r = objects->ops->list(objects, OBJECT_PREFIX, note_object, session, &session->error);
	if (r < 0 || session->listed_count == 0)
		return r;

	qsort(session->listed, session->listed_count, sizeof(*session->listed), object_ref_compare);
	/* If the head was lost, continue after its epochs, so that no object name is used twice. */
	last_epoch = session->listed[session->listed_count - 1].object.epoch;
	if (!session->has_head)
		session->head.epoch = session->has_tag || last_epoch > 1 ? last_epoch : 0;
	return 0;
}

static const void *search(const struct object_ref *object, const void *items, size_t count,
			  size_t size)
{
	return count > 0 ? bsearch(object, items, count, size, object_ref_compare) : NULL;
}

const struct listed_object *session_find_listed(const struct session *session,
						const struct object_ref *object)
{
	return search(object, session->listed, session->listed_count, sizeof(*session->listed));
}

static int compare_dead(const void *left, const void *right)
{
	const struct dead_object *a = left, *b = right;
	int order =
		object_ref_compare(a, b) ?: (a->since_s > b->since_s) - (a->since_s < b->since_s);

	/* Of two that are alike, a head's comes first: it has a MAC, and a listing's zeros. */
	return order ?: memcmp(b->object.mac, a->object.mac, MAC_SIZE);
}

/* Every object that may exist and that the next head could name, by name and then time of death. */
static size_t list_candidates(const struct session *session, uint64_t now_s,
			      struct dead_object *out)
{
	const struct head *head = &session->head;
	size_t count = 0;

	for (size_t i = 0; i < head->dead_count; i++)
		if (session->head_is_complete
			    ? !head->dead[i].deleted
			    : session_find_listed(session, &head->dead[i].object) != NULL)
			out[count++] = (struct dead_object){ head->dead[i].object,
							     head->dead[i].since_s, false };
	for (size_t i = 0; i < head->file_count; i++)
		out[count++] = (struct dead_object){ head->files[i].object, now_s, false };
	for (size_t i = 0; i < session->listed_count; i++)
		if (session->listed[i].object.epoch <= head->epoch + 1)
			out[count++] =
				(struct dead_object){ session->listed[i].object, now_s, false };

	qsort(out, count, sizeof(*out), compare_dead);
	return count;
}

int session_find_dead(const struct session *session, struct head *next)
{
	const struct head *head = &session->head;
	CLEANUP(freep) struct object_ref *live = calloc(next->file_count + 1, sizeof(*live));
	struct dead_object *dead = next->dead = calloc(
		head->dead_count + head->file_count + session->listed_count + 1, sizeof(*dead));
	size_t count, kept = 0;

	if (!live || !dead)
		return -ENOMEM;

	for (size_t i = 0; i < next->file_count; i++)
		live[i] = next->files[i].object;
	qsort(live, next->file_count, sizeof(*live), object_ref_compare);

	/* The time is taken now, since readers could take up the old head until now. */
	count = list_candidates(session, next->time_ns / NS_PER_S, dead);
	for (size_t i = 0; i < count; i++)
		if ((kept == 0 || object_ref_compare(&dead[kept - 1], &dead[i]) != 0) &&
		    !search(&dead[i].object, live, next->file_count, sizeof(*live)))
			dead[kept++] = dead[i];
	next->dead_count = kept;
	return 0;
}

static uint64_t due_s(const struct session *session, const struct dead_object *dead)
{
	return dead->deleted ? UINT64_MAX : dead->since_s + session->options.grace_s;
}

uint64_t session_sweep_due_s(const struct session *session)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < session->head.dead_count; i++)
		first = MIN(first, due_s(session, &session->head.dead[i]));
	return first;
}

struct sweep {
	struct lsm_objects *objects;
	struct dead_object **victims;
};

static int delete_one(void *context, size_t index, struct lsm_error *error)
{
	const struct sweep *sweep = context;
	struct dead_object *dead = sweep->victims[index];
	int r = sweep->objects->ops->remove(sweep->objects, object_name_of(&dead->object).text,
					    error);

	dead->deleted = r == 0;
	return r;
}

int session_sweep(struct session *session, size_t limit, struct progress *progress)
{
	uint64_t now_s = env_realtime_ns(db_env(session->db)) / NS_PER_S;
	struct tier *tier = remote_of(session->db)->tier;
	const struct head *head = &session->head;
	CLEANUP(freep) struct object_ref *in_use = NULL;
	CLEANUP(freep) struct dead_object **victims = NULL;
	size_t in_use_count = 0, count = 0;
	int r;

	if (session_sweep_due_s(session) > now_s)
		return 0;

	victims = calloc(head->dead_count + 1, sizeof(struct dead_object *));
	r = !victims ? -ENOMEM : tier ? tier_objects(tier, &in_use, &in_use_count) : 0;
	if (r != 0)
		return r;

	for (size_t i = 0; i < head->dead_count && count < limit; i++)
		if (due_s(session, &head->dead[i]) <= now_s &&
		    !search(&head->dead[i].object, in_use, in_use_count, sizeof(*in_use)))
			victims[count++] = &head->dead[i];

	r = parallel_for_run(
		&(struct parallel_for){ session_threads(session), count, delete_one, NULL,
					&(struct sweep){ session->objects, victims }, progress },
		&session->error);
	for (size_t i = 0; i < count; i++)
		session->deleted_objects += victims[i]->deleted;
	return r;
}
