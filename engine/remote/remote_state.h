/*
 * The file REMOTE: what a store remembers of each remote that it has used.
 *
 * state  := an envelope (format/envelope.h) with the magic "LSMFSREM" around
 *           store:16 count:varint known* [undoable:varint*]
 * known  := remote:16 url:bytes settings:bytes kept_seq:varint count:varint commit:16*
 *
 * The store may replace a head whose commit id is listed. An id is durable here before the
 * head that bears it is sent, so a commit is recognised even if its reply never came.
 */
#pragma once

#include "base/lock.h"
#include "env/env.h"
#include "format/envelope.h"
#include "lsm_remote.h"

#define REMOTE_STATE_NAME "REMOTE"
#define REMOTE_STATE_MAGIC "LSMFSREM"
#define KNOWN_COMMITS_MAX 16

struct known_remote {
	struct file_id remote;
	char url[LSM_SETTINGS_MAX + 1];
	char settings[LSM_SETTINGS_MAX + 1];
	/* Writes after this were undone since, by a rollback or by damage. Else UINT64_MAX. */
	uint64_t kept_seq;
	/* If not 0, only this many recorded losses are the cause, and they can be undone. */
	uint64_t undoable;
	struct file_id commits[KNOWN_COMMITS_MAX]; /* newest first */
	size_t commit_count;
};

/* Zero-initialise it. */
struct remote_state {
	struct file_id store;
	struct known_remote *items; /* the last that was used comes first */
	size_t count, capacity;
};

void remote_state_release(struct remote_state *remotes);

MUST_CHECK int remote_state_encode(const struct remote_state *remotes, struct buffer *out);
MUST_CHECK int remote_state_decode(struct slice in, struct remote_state *ret);

/* A file that is absent or damaged gives no remotes, so every head then counts as foreign. */
MUST_CHECK int remote_state_load(struct lsm_storage *storage, struct remote_state *ret,
				 struct lsm_error *error);
/* The same, but a damaged file gives -EUCLEAN, and leaves `error` alone. */
MUST_CHECK int remote_state_read(struct lsm_storage *storage, struct remote_state *ret,
				 struct lsm_error *error);

/* By its id; NULL if it is not known. */
struct known_remote *remote_state_find(const struct remote_state *remotes,
				       const struct file_id *remote);
/* By its address; NULL if it is not known. With NULL for `settings`, any will do. */
struct known_remote *remote_state_find_place(const struct remote_state *remotes, const char *url,
					     const char *settings);

/* Moves the remote to the front, adding it if need be. `settings` is as in lsm_transfer_options. */
MUST_CHECK int remote_state_use(struct remote_state *remotes, const struct file_id *remote,
				const char *url, const char *settings);

bool known_remote_has_commit(const struct known_remote *known, const struct file_id *commit);
/* Makes it the newest. The oldest may be forgotten. */
void known_remote_add_commit(struct known_remote *known, const struct file_id *commit);

/*
 * Call it before writes after `seq` are undone: heads that have them become foreign. It takes no
 * lock, so nothing may be pushing the store.
 */
MUST_CHECK int remote_state_note_undoing(struct env *env, uint64_t seq, struct lsm_error *error);

/* The file of an open store, which pushes and compactions change from their own threads. */
struct remote_state_file {
	struct env *env;
	mutex_t mutex;           /* held from reading the file until it is replaced */
	_Atomic uint64_t losses; /* noted or undone since the open; rises under the mutex */
};

void remote_state_file_init(struct remote_state_file *file, struct env *env);
void remote_state_file_release(struct remote_state_file *file);

/* Sets `*save` to have its changes made durable. A negative result saves nothing. */
typedef int (*remote_state_update_fn)(void *context, struct remote_state *remotes, bool *save);

/* Loads the file, calls `update` and saves, as one step. Returns its result, or an I/O error. */
MUST_CHECK int remote_state_file_update(struct remote_state_file *file,
					remote_state_update_fn update, void *context,
					struct lsm_error *error);

/*
 * Call it before damaged keys are given up: all heads that have any write become foreign.
 * `is_first` says that no other loss is on record.
 */
MUST_CHECK int remote_state_file_note_loss(struct remote_state_file *file, bool is_first);

/* Call it after a loss is undone. With the last, a store that lacks nothing else may push again. */
MUST_CHECK int remote_state_file_note_return(struct remote_state_file *file);
