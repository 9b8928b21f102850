/* The side of the memory storage that tests see. */
#include "support/storage/memory_state.h"

#include "format/checksum_private.h"

void memory_storage_set_limit(struct lsm_storage *st, uint64_t bytes)
{
	WITH_MUTEX(&memory_of(st)->mutex);
	memory_of(st)->limit = bytes;
}

void memory_storage_set_guard(struct lsm_storage *st, void (*enter)(void), void (*leave)(void))
{
	memory_of(st)->guard = (struct memory_guard){ enter, leave };
}

const char *memory_call_name(enum memory_call_kind kind)
{
	static const char *const names[CALL_KIND_COUNT] = {
		"open",     "create",   "read",           "write",  "sync",
		"allocate", "truncate", "size",           "remove", "rename",
		"link",     "list",     "sync-directory", "space",  "lock",
	};

	return names[__builtin_ctz(kind)];
}

uint64_t memory_storage_calls(struct lsm_storage *st, unsigned kinds)
{
	uint64_t sum = 0;

	WITH_MUTEX(&memory_of(st)->mutex);
	for (unsigned i = 0; i < CALL_KIND_COUNT; i++)
		if (kinds & 1U << i)
			sum += memory_of(st)->calls[i];
	return sum;
}

void memory_storage_set_fault(struct lsm_storage *st, const struct memory_fault *fault)
{
	struct memory_storage *memory = memory_of(st);

	WITH_MUTEX(&memory->mutex);
	memory->fault_planned = fault != NULL;
	if (fault) {
		memory->fault = *fault;
		memory->strikes = 0;
	}
}

uint64_t memory_storage_strikes(struct lsm_storage *st)
{
	WITH_MUTEX(&memory_of(st)->mutex);
	return memory_of(st)->strikes;
}

void memory_storage_set_hook(struct lsm_storage *st, memory_hook_fn hook, void *context)
{
	WITH_MUTEX(&memory_of(st)->mutex);
	memory_of(st)->hook = hook;
	memory_of(st)->hook_context = context;
}

static bool ends_with(const char *name, const char *suffix)
{
	return strlen(name) >= strlen(suffix) &&
	       strcmp(name + strlen(name) - strlen(suffix), suffix) == 0;
}

static struct memory_outcome planned_outcome(struct memory_storage *memory,
					     const struct memory_call *call)
{
	struct memory_fault *fault = &memory->fault;

	if (!memory->fault_planned || (fault->kinds != 0 && !(fault->kinds & call->kind)) ||
	    (fault->suffix && !ends_with(call->name, fault->suffix)))
		return (struct memory_outcome){ 0 };

	if (fault->after > 0) {
		fault->after--;
		return (struct memory_outcome){ 0 };
	}
	memory->fault_planned = fault->persistent;
	memory->strikes++;
	return fault->outcome;
}

struct memory_outcome memory_announce(struct memory_storage *memory, struct memory_call call)
{
	struct memory_outcome outcome;
	memory_hook_fn hook;
	void *context;

	pthread_mutex_lock(&memory->mutex);
	call.index = memory->call_count++;
	memory->calls[__builtin_ctz(call.kind)]++;
	outcome = planned_outcome(memory, &call);
	hook = memory->hook;
	context = memory->hook_context;
	pthread_mutex_unlock(&memory->mutex);

	if (hook)
		hook(context, &call, &outcome);
	if (outcome.error == 0)
		outcome.landing = LANDS_ALL;
	return outcome;
}

int memory_storage_crash(struct lsm_storage *st, enum memory_crash crash, uint64_t seed,
			 struct lsm_storage **ret)
{
	struct memory_storage *memory = memory_of(st);
	CLEANUP(storage_freep) struct lsm_storage *image = NULL;
	int r;

	WITH_GUARD(memory);
	r = memory_storage_new(&image);
	if (r < 0)
		return r;

	WITH_MUTEX(&memory->mutex);
	memory_of(image)->guard = memory->guard;
	memory_of(image)->limit = memory->limit;
	r = memory_directory_crash(&memory->directory, crash, seed, &memory_of(image)->directory);
	if (r < 0)
		return r;

	*ret = TAKE(image);
	return 0;
}

int memory_storage_get(struct lsm_storage *st, const char *name, struct buffer *ret)
{
	struct memory_storage *memory = memory_of(st);
	struct memory_inode *inode;
	struct iovec vector;

	WITH_GUARD(memory);
	WITH_MUTEX(&memory->mutex);
	inode = memory_directory_find(&memory->directory, name);
	if (!inode)
		return -ENOENT;

	buffer_clear(ret);
	vector.iov_len = (size_t)memory_inode_size(inode);
	vector.iov_base = buffer_extend(ret, vector.iov_len);
	return vector.iov_base ? memory_inode_read(inode, 0, &vector, 1) : -ENOMEM;
}

int memory_storage_put(struct lsm_storage *st, const char *name, struct slice bytes)
{
	struct memory_storage *memory = memory_of(st);
	CLEANUP(memory_inode_unrefp) struct memory_inode *inode = NULL;
	struct iovec vector = iovec_of(bytes);

	WITH_GUARD(memory);
	inode = memory_inode_new();
	if (!inode || memory_inode_write(inode, 0, &vector, bytes.size) < 0 ||
	    memory_inode_sync(inode, LANDS_ALL) < 0)
		return -ENOMEM;

	WITH_MUTEX(&memory->mutex);
	return memory_directory_plant(&memory->directory, name, inode);
}

int memory_storage_flip(struct lsm_storage *st, const char *name, uint64_t offset, uint8_t mask)
{
	struct memory_storage *memory = memory_of(st);
	struct memory_inode *inode;

	WITH_GUARD(memory);
	WITH_MUTEX(&memory->mutex);
	inode = memory_directory_find(&memory->directory, name);
	return inode ? memory_inode_flip(inode, offset, mask) : -ENOENT;
}

uint64_t memory_storage_digest(struct lsm_storage *st)
{
	const struct memory_entries *names = &memory_of(st)->directory.current;
	uint64_t digest = 0;

	WITH_MUTEX(&memory_of(st)->mutex);
	for (size_t i = 0; i < names->count; i++)
		digest = checksum_of(slice_of_string(names->items[i].to.text), digest,
				     memory_inode_digest(names->items[i].inode));
	return digest;
}
