#include "version/version_set_private.h"

#include <assert.h>

struct read_state *read_state_ref(struct read_state *state)
{
	atomic_fetch_add_explicit(&state->refs, 1, memory_order_relaxed);
	return state;
}

struct read_state *read_state_acquire(struct version_set *versions, uint64_t *seq)
{
	/* Together, so that the state holds every write up to the number. */
	WITH_MUTEX(&versions->mutex);
	if (seq)
		*seq = atomic_load_explicit(&versions->visible_seq, memory_order_acquire);
	return read_state_ref(versions->current);
}

static void release_parts(struct read_state *state)
{
	for (unsigned i = 0; i < state->memtable_set_count; i++)
		memtable_set_unref(state->memtable_sets[i]);
	version_unref(state->version);
}

void read_state_unref(struct read_state *state)
{
	if (atomic_fetch_sub_explicit(&state->refs, 1, memory_order_acq_rel) > 1)
		return;

	mutex_lock(&state->owner->mutex);
	list_remove(&state->link);
	mutex_unlock(&state->owner->mutex);

	release_parts(state);
	free(state);
}

static struct backlog backlog_of(const struct read_state *state)
{
	size_t most = 0;

	for (unsigned tree = 0; tree < state->env->tree_count; tree++)
		most = MAX(most, state->version->trees[tree].level0_count);
	return (struct backlog){ state->memtable_set_count, (unsigned)most };
}

struct read_state *read_state_install(struct version_set *versions, struct read_state *memory,
				      const struct read_state_change *change)
{
	struct read_state *old = versions->current, *state = memory;
	unsigned kept = old ? old->memtable_set_count - change->drop_oldest : 0;

	assert(kept + (change->newest != NULL) >= 1);
	assert(kept + (change->newest != NULL) <= MEMTABLE_SETS_MAX);

	*state = (struct read_state){ 1, versions->env, versions->values, .owner = versions,
				      .serial = old ? old->serial + 1 : 1 };
	if (change->newest)
		state->memtable_sets[state->memtable_set_count++] =
			memtable_set_ref(change->newest);
	for (unsigned i = 0; i < kept; i++)
		state->memtable_sets[state->memtable_set_count++] =
			memtable_set_ref(old->memtable_sets[i]);
	state->version = version_ref(change->version || !old ? change->version : old->version);

	list_append(&versions->held, &state->link);
	versions->current = state;
	atomic_store_explicit(&versions->backlog, backlog_of(state), memory_order_release);
	return old;
}

/* A state leaves the list before it lets go of anything, so its parts can be taken from it. */
int read_states_copy(struct version_set *versions, struct read_state **ret,
		     struct held_states *held)
{
	struct read_state *copy;
	size_t count = 0;

	WITH_MUTEX(&versions->mutex);
	list_for_each(link, &versions->held)
		count++;

	copy = calloc(count + 1, sizeof(*copy));
	if (!copy)
		return -ENOMEM;

	*ret = copy;
	*held = (struct held_states){ versions->current->serial, count - 1 };
	list_for_each(link, &versions->held) {
		const struct read_state *state = container_of(link, struct read_state, link);

		copy->version = version_ref(state->version);
		copy->memtable_set_count = state->memtable_set_count;
		for (unsigned i = 0; i < state->memtable_set_count; i++)
			copy->memtable_sets[i] = memtable_set_ref(state->memtable_sets[i]);
		copy++;
	}
	return 0;
}

void read_states_free_copies(struct read_state *copies, size_t count)
{
	for (size_t i = 0; i < count; i++)
		release_parts(&copies[i]);
	free(copies);
}

bool read_states_were_released(struct version_set *versions, struct held_states held)
{
	size_t older = 0;

	WITH_MUTEX(&versions->mutex);
	list_for_each(link, &versions->held)
		older += container_of(link, struct read_state, link)->serial < held.serial;
	return older < held.older;
}
