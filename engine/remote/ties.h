/*
 * The file REMOTE: what a store remembers of each remote that it has used.
 *
 * ties := an envelope (remote/envelope.h) with the magic "LSMFSREM" around
 *         store:16 count:varint tie*
 * tie  := remote:16 url:bytes settings:bytes kept_seq:varint count:varint commit:16*
 *
 * The store may replace a head whose commit id is listed. An id is durable here before the
 * head that bears it is sent, so a commit is recognised even if its reply never came.
 */
#pragma once

#include "db/context.h"
#include "lsm_remote.h"
#include "remote/envelope.h"

#define TIES_NAME "REMOTE"
#define TIES_MAGIC "LSMFSREM"
#define TIE_COMMITS_MAX 16

struct tie {
	struct file_id remote;
	char url[LSM_SETTINGS_MAX + 1];
	char settings[LSM_SETTINGS_MAX + 1];
	/* Writes after this were undone since, by a rollback or by damage. Else UINT64_MAX. */
	uint64_t kept_seq;
	struct file_id commits[TIE_COMMITS_MAX]; /* newest first */
	size_t commit_count;
};

/* Zero-initialise it. */
struct ties {
	struct file_id store;
	struct tie *items; /* the last that was used comes first */
	size_t count, capacity;
};

void ties_release(struct ties *ties);

MUST_CHECK int ties_encode(const struct ties *ties, struct buffer *out);
MUST_CHECK int ties_decode(struct slice in, struct ties *ret);

/* A file that is absent or damaged gives none, which only makes the store a stranger. */
MUST_CHECK int ties_load(struct lsm_storage *storage, struct ties *ret);
/* Durably. */
MUST_CHECK int ties_save(struct context *context, const struct ties *ties);

/* These give NULL if there is none. With NULL for `settings`, any will do. */
struct tie *ties_find(const struct ties *ties, const struct file_id *remote);
struct tie *ties_find_place(const struct ties *ties, const char *url, const char *settings);

/* Makes the remote's tie the first, adding it if need be. `settings` is as for a push. */
MUST_CHECK int ties_use(struct ties *ties, const struct file_id *remote, const char *url,
			const char *settings);

bool tie_has_commit(const struct tie *tie, const struct file_id *commit);
/* Makes it the newest. The oldest may be forgotten. */
void tie_add_commit(struct tie *tie, const struct file_id *commit);

/* Call it before writes after `seq` are undone: heads that have them become foreign. */
MUST_CHECK int ties_note_undoing(struct context *context, uint64_t seq);
