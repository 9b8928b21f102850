#include "restart/receipts.h"

#include "fs_cache.h"
#include "fs_merge.h"
#include "log/log.h"

#include <assert.h>
#include <stdatomic.h>

#define INHERITED_MAX (RECEIPT_SLOTS / 2)

/* Each thread comes back to its last slot, which is then in its processor's cache. */
static _Thread_local size_t last_slot;

/* The receipt goes first, or a death would leave it to the slot's next request. */
static void slot_free(struct receipt_slot *slot)
{
	slot->receipt = (struct fs_receipt){ 0 };
	atomic_store_explicit(&slot->unique, 0, memory_order_release);
}

/* NULL if at most INHERITED_MAX are in use. The kernel's numbers rise. */
static struct receipt_slot *oldest_of_too_many(struct receipts *receipts)
{
	struct receipt_slot *oldest = NULL;
	size_t used = 0;

	for (struct receipt_slot *slot = receipts->slots; slot < receipts->slots + RECEIPT_SLOTS;
	     slot++) {
		used += slot->unique != 0;
		if (slot->unique != 0 && (!oldest || slot->unique < oldest->unique))
			oldest = slot;
	}
	return used > INHERITED_MAX ? oldest : NULL;
}

void receipts_settle(struct receipts *receipts, struct fs *fs)
{
	struct receipt_slot *slot;

	receipts->generation++;
	for (slot = receipts->slots; slot < receipts->slots + RECEIPT_SLOTS; slot++) {
		fs_receipt_settle(fs, &slot->receipt);
		if (!slot->receipt.applied && !slot->receipt.begun)
			slot_free(slot);
	}

	/* Nothing says which were answered just before a death, and so will never come again. */
	while ((slot = oldest_of_too_many(receipts)))
		slot_free(slot);
}

static struct receipt_slot *slot_find(struct receipts *receipts, uint64_t unique)
{
	for (size_t i = 0; i < RECEIPT_SLOTS; i++)
		if (receipts->slots[i].unique == unique)
			return &receipts->slots[i];
	return NULL;
}

static struct receipt_slot *slot_take(struct receipts *receipts,
				      const struct session_request *request)
{
	for (;; last_slot = (last_slot + 1) % RECEIPT_SLOTS) {
		struct receipt_slot *slot = &receipts->slots[last_slot];
		uint64_t none = 0;

		if (!atomic_compare_exchange_strong(&slot->unique, &none, request->unique))
			continue;

		slot->generation = receipts->generation;
		slot->head_size = (uint32_t)request->head.size;
		slot->is_tmpfile = request->is_tmpfile;
		slice_copy_to(request->head, slot->head);
		return slot;
	}
}

static void note_resent(struct receipts *receipts, uint64_t unique)
{
	uint64_t oldest = receipts->oldest_resent;

	while ((oldest == 0 || unique < oldest) &&
	       !atomic_compare_exchange_weak(&receipts->oldest_resent, &oldest, unique))
		continue;
}

static void begin_request(void *context, const struct session_request *request)
{
	struct receipts *receipts = context;
	struct receipt_slot *slot;

	if (request->resent && !request->is_command)
		note_resent(receipts, request->unique);
	if (!request->may_change)
		return;

	slot = request->resent ? slot_find(receipts, request->unique) : NULL;
	fs_receipt_use(&(slot ?: slot_take(receipts, request))->receipt);
}

static void note_answered(struct receipts *receipts, uint64_t sequence)
{
	uint64_t highest = receipts->answered_sequence;

	while (sequence > highest &&
	       !atomic_compare_exchange_weak(&receipts->answered_sequence, &highest, sequence))
		continue;
}

static void end_request(void *context, const struct session_request *request)
{
	struct receipts *receipts = context;
	uint64_t unique = request->unique;

	if (request->resent && !request->is_command)
		atomic_compare_exchange_strong(&receipts->oldest_resent, &unique, 0);
	if (request->may_change) {
		note_answered(receipts, fs_receipt_in_use()->sequence);
		slot_free(container_of(fs_receipt_in_use(), struct receipt_slot, receipt));
	}
	fs_receipt_use(NULL);
}

struct session_hooks receipts_hooks(struct receipts *receipts)
{
	assert(session_changes_max() <= RECEIPT_SLOTS - INHERITED_MAX);
	return (struct session_hooks){ begin_request, end_request, receipts };
}

struct aftermath {
	struct receipts *receipts;
	struct fs *fs;
	struct session *session;
	struct fs_inodes orphans;
	size_t count;
	struct receipt_slot slots[INHERITED_MAX]; /* copies, since an answer frees a slot */
};

struct aftermath *aftermath_new(struct receipts *receipts, struct fs *fs, struct session *session)
{
	struct aftermath *aftermath = calloc(1, sizeof(*aftermath));

	if (!aftermath)
		return NULL;
	if (fs_cache_collect(fs, FS_CACHE_ORPHAN, &aftermath->orphans) < 0) {
		free(aftermath->orphans.inos);
		free(aftermath);
		return NULL;
	}

	aftermath->receipts = receipts;
	aftermath->fs = fs;
	aftermath->session = session;
	for (size_t i = 0; i < RECEIPT_SLOTS; i++)
		if (receipts->slots[i].unique != 0)
			memcpy(&aftermath->slots[aftermath->count++], &receipts->slots[i],
			       sizeof(struct receipt_slot));
	return aftermath;
}

static void expire_changes(struct session *session, const struct receipt_slot *slot)
{
	const uint64_t *changed = slot->receipt.changed;

	session_expire_names(session, slice_of(slot->head, slot->head_size));
	for (size_t i = 0; i < FS_RECEIPT_INODES && changed[i] != 0; i++)
		session_expire_inode(session, changed[i], true);
}

static int expire_stale(void *session, uint64_t ino, const char *name)
{
	if (name)
		return session_expire_entry(session, ino, name);

	session_expire_inode(session, ino, true);
	return 0;
}

/* The kernel learns of a new file with no name only from the answer, which may be yet to come. */
static bool is_a_result(const struct aftermath *aftermath, uint64_t ino)
{
	for (size_t i = 0; i < aftermath->count; i++)
		if (aftermath->slots[i].receipt.result == ino && aftermath->slots[i].is_tmpfile)
			return true;
	return false;
}

void aftermath_clear(void *argument)
{
	CLEANUP(freep) struct aftermath *aftermath = argument;
	struct receipts *receipts = aftermath->receipts;

	for (size_t i = 0; i < aftermath->count; i++)
		if (aftermath->slots[i].generation >= receipts->expired_below)
			expire_changes(aftermath->session, &aftermath->slots[i]);
	receipts->expired_below = receipts->generation;

	/* A FORGET is not resent, and a dead daemon's own holds are never given up. */
	for (size_t i = 0; i < aftermath->orphans.count; i++) {
		uint64_t ino = aftermath->orphans.inos[i];
		int r = fs_recall_stale(aftermath->fs, ino, expire_stale, aftermath->session);

		if (r < 0)
			log_line(LOG_WARNING,
				 "programs may not see the last restore or merge until a remount: "
				 "%s",
				 strerror(-r));
		if (!is_a_result(aftermath, ino) && !session_kernel_has(aftermath->session, ino))
			fs_forget(aftermath->fs, ino, UINT64_MAX);
	}
	free(aftermath->orphans.inos);
}
