/* What the memory storage's operations (memory.c) and its controls (memory_control.c) share. */
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "support/storage/memory_directory.h"

struct memory_guard {
	void (*enter)(void), (*leave)(void);
};

struct memory_storage {
	struct lsm_storage storage;
	struct memory_guard guard;

	pthread_mutex_t mutex; /* guards the rest; taken before an inode's */
	struct memory_directory directory;
	struct list open_files;
	uint64_t limit;
	unsigned lock_holders;
	bool lock_exclusive;

	uint64_t calls[CALL_KIND_COUNT], call_count;
	bool fault_planned;
	struct memory_fault fault;
	uint64_t strikes;
	memory_hook_fn hook;
	void *hook_context;
};

static inline struct memory_storage *memory_of(struct lsm_storage *st)
{
	return container_of(st, struct memory_storage, storage);
}

static inline const struct memory_guard *memory_guard_enter(const struct memory_guard *guard)
{
	if (guard->enter)
		guard->enter();
	return guard;
}

static inline void memory_guard_leavep(const struct memory_guard **guard)
{
	if ((*guard)->leave)
		(*guard)->leave();
}

/* Stays within the storage's guard until the enclosing block ends. */
#define WITH_GUARD(memory)                                                                         \
	CLEANUP(memory_guard_leavep)                                                               \
	__attribute__((unused)) const struct memory_guard *guard_ =                                \
		memory_guard_enter(&(memory)->guard)

/* Counts a call and decides its outcome. Call it without the mutex. */
struct memory_outcome memory_announce(struct memory_storage *memory, struct memory_call call);
