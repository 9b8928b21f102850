/*
 * A storage in memory that fails and crashes on demand, for tests. Thread-safe.
 * Free it with storage_free(), after closing its files.
 *
 * Syncing a file does not make its name durable, nor the other way round. A
 * file takes its size from the host, until it has no name and is not open. Each
 * storage_lock() counts as a holder of its own.
 */
#pragma once

#include "base/buffer.h"
#include "env/storage.h"

/* The unit in which a power loss treats unsynced bytes. */
#define MEMORY_BLOCK_SIZE 4096

MUST_CHECK int memory_storage_new(struct lsm_storage **ret);

/*
 * The host's size; at first 1 TiB. A write or an allocation that passes it takes what is left
 * and gives -ENOSPC. It may be set below what is in use, as if others had filled the host.
 */
void memory_storage_set_limit(struct lsm_storage *st, uint64_t bytes);
uint64_t memory_storage_used(struct lsm_storage *st);

/*
 * Brackets all of the storage's own work, and its hook, on the calling thread: pass
 * alloc_faults_pause and alloc_faults_resume. The pairs nest. Set it before any use.
 */
void memory_storage_set_guard(struct lsm_storage *st, void (*enter)(void), void (*leave)(void));

/* ---- Calls and faults ---- */

/* Every call that can fail, as bits of a mask. Each request of a batch is one read. */
enum memory_call_kind {
	CALL_OPEN = 1 << 0,
	CALL_CREATE = 1 << 1,
	CALL_READ = 1 << 2,
	CALL_WRITE = 1 << 3,
	CALL_SYNC = 1 << 4,
	CALL_ALLOCATE = 1 << 5,
	CALL_TRUNCATE = 1 << 6,
	CALL_SIZE = 1 << 7,
	CALL_REMOVE = 1 << 8,
	CALL_RENAME = 1 << 9,
	CALL_LINK = 1 << 10,
	CALL_LIST = 1 << 11,
	CALL_SYNC_DIRECTORY = 1 << 12,
	CALL_SPACE = 1 << 13,
	CALL_LOCK = 1 << 14,
};

#define CALL_KIND_COUNT 15
#define CALLS_ALL ((1U << CALL_KIND_COUNT) - 1)
#define CALLS_SYNCING (CALL_SYNC | CALL_SYNC_DIRECTORY)
#define CALLS_CHANGING                                                                             \
	(CALL_CREATE | CALL_WRITE | CALL_ALLOCATE | CALL_TRUNCATE | CALL_REMOVE | CALL_RENAME |    \
	 CALL_LINK)

const char *memory_call_name(enum memory_call_kind kind);

/* How many calls of the kinds in the mask were made, failed ones included. */
uint64_t memory_storage_calls(struct lsm_storage *st, unsigned kinds);

struct memory_call {
	enum memory_call_kind kind;
	uint64_t index;        /* among all the calls, from 0 */
	const char *name;      /* as the file was opened; a rename's source; or "" */
	uint64_t offset, size; /* of a read or write; `size` of an allocation or truncation too */
};

/*
 * How much of a failing write, allocation or sync is done all the same; other
 * calls that fail do nothing. What a file's failed sync drops can still be read,
 * as from Linux's page cache, until file_drop_cache(); no later sync makes it
 * durable. What a directory's failed sync leaves out merely stays unsynced.
 */
enum memory_landing {
	LANDS_NOTHING,
	LANDS_HALF, /* the first */
	LANDS_ALL,
};

/* All zeros let the call run. */
struct memory_outcome {
	int error; /* -errno */
	enum memory_landing landing;
	bool skip_sync; /* a sync reports success and does nothing */
};

struct memory_fault {
	unsigned kinds;     /* a mask; 0 is all */
	const char *suffix; /* of the name, or NULL for any; borrowed */
	uint64_t after;     /* how many matching calls pass first, from now */
	bool persistent;    /* strikes every matching call from then on */
	struct memory_outcome outcome;
};

/* Replaces the planned fault; NULL plans none. */
void memory_storage_set_fault(struct lsm_storage *st, const struct memory_fault *fault);

/* How many calls the fault that was planned last has struck. */
uint64_t memory_storage_strikes(struct lsm_storage *st);

/*
 * Runs before each call, on the caller's thread and with no lock of the storage
 * held. It may block, use any function of this header, and change `outcome`,
 * which holds the planned fault if that strikes.
 */
typedef void (*memory_hook_fn)(void *context, const struct memory_call *call,
			       struct memory_outcome *outcome);

/* NULL removes it. */
void memory_storage_set_hook(struct lsm_storage *st, memory_hook_fn hook, void *context);

/* ---- Crashes ---- */

enum memory_crash {
	/*
	 * Power loss. In each block the unsynced bytes are kept, left as they were, zeroed
	 * or garbled; a size lies anywhere from the old to the new; and each unsynced create,
	 * link, rename and remove is kept or dropped, whole. Synced bytes are never harmed.
	 */
	CRASH_RANDOM,
	CRASH_KEEP_ALL, /* power loss just after everything was written out */
	CRASH_DROP_ALL, /* power loss that leaves only what was synced */
	CRASH_PROCESS,  /* nothing is lost, and what was unsynced still is */
};

/*
 * Makes an independent storage of what a crash at this instant would leave; `st`
 * goes on unharmed. The same history and seed give the same image. It has the
 * limit and guard of `st`, but no lock, hook, fault or count of calls. Blocks
 * are shared until written, so an image is cheap.
 */
MUST_CHECK int memory_storage_crash(struct lsm_storage *st, enum memory_crash crash, uint64_t seed,
				    struct lsm_storage **ret);

/* ---- Behind the engine's back: these are not counted, hooked or failed ---- */

/* Replaces the contents of `ret` by the file's. */
MUST_CHECK int memory_storage_get(struct lsm_storage *st, const char *name, struct buffer *ret);

/* Puts a new file under the name, durably. */
MUST_CHECK int memory_storage_put(struct lsm_storage *st, const char *name, struct slice bytes);

/* Rot: XORs a byte with `mask`, on the disk and in the cache. -ERANGE past the end. */
MUST_CHECK int memory_storage_flip(struct lsm_storage *st, const char *name, uint64_t offset,
				   uint8_t mask);

/* A hash of every name, size and byte, synced or not. */
uint64_t memory_storage_digest(struct lsm_storage *st);
