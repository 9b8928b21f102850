#include "core/txn.h"

#include "core/receipt.h"
#include "format/order.h"

#include <assert.h>
#include <time.h>

/* How long a request to a full store waits for a FORGET that may free space. */
#define FORGET_WAIT_MS 20

/* What is left to do once the locks are dropped. */
struct post_commit {
	struct fs_attr attr;
	bool has_attr;
	bool needs_sync;
	uint64_t held;   /* an inode whose lookup count was raised, or 0 */
	uint64_t orphan; /* a new one that no forget is going to reap in time, or 0 */
	bool has_more_orphans;
};

/* The node is pinned and locked. */
static struct txn_inode *adopt(struct txn *txn, struct cached_inode *node)
{
	struct txn_inode *locked = &txn->inodes[txn->inode_count];

	assert(txn->inode_count < txn->sorted_count + TXN_INODES_MAX);
	txn->inode_count++;
	*locked = (struct txn_inode){
		.ino = node->ino,
		.inode = node->inode,
		.run = node->run,
		.node = node,
	};
	return locked;
}

static int lock_another(struct txn *txn, uint64_t ino, bool in_order, struct txn_inode **ret)
{
	struct cached_inode *node;
	int r = inode_cache_pin(txn->fs->inode_cache, txn->view, ino, &node);

	if (r < 0)
		return r;

	if (in_order && !txn->nowait) {
		pthread_rwlock_wrlock(&node->lock);
	} else if (pthread_rwlock_trywrlock(&node->lock) != 0) {
		txn->contended = node;
		return txn->nowait ? -EAGAIN : -ERESTART;
	}

	*ret = adopt(txn, node);
	return 0;
}

int txn_lock_any(struct txn *txn, uint64_t ino, struct txn_inode **ret)
{
	unsigned sorted = txn->sorted_count;
	struct txn_inode *locked =
		bsearch(&ino, txn->inodes, sorted, sizeof(*locked), compare_inos);
	bool in_order = sorted == 0 || txn->inodes[sorted - 1].ino < ino;

	assert(!txn->contended);
	if (ino_in_snapshot(ino))
		return -EROFS;

	for (unsigned i = sorted; i < txn->inode_count; i++) {
		if (txn->inodes[i].ino == ino)
			locked = &txn->inodes[i];
		in_order &= txn->inodes[i].ino < ino;
	}
	if (!locked) {
		int r = lock_another(txn, ino, in_order, &locked);

		if (r < 0)
			return r;
	}
	if (locked->node->state != NODE_PRESENT)
		return -ESTALE;

	*ret = locked;
	return 0;
}

static void unlock_inodes(struct txn *txn)
{
	for (unsigned i = 0; i < txn->inode_count; i++) {
		pthread_rwlock_unlock(&txn->inodes[i].node->lock);
		inode_cache_unpin(txn->fs->inode_cache, txn->inodes[i].node);
	}
	txn->inode_count = 0;
}

int txn_lock_all(struct txn *txn, const uint64_t *inos, size_t count)
{
	struct txn_inode *many = calloc(count + TXN_INODES_MAX, sizeof(*many));

	assert(txn->inodes == txn->few);
	if (!many)
		return -ENOMEM;

	/* A restart has left one, which would be out of order. */
	unlock_inodes(txn);
	txn->inodes = many;
	txn->incidental = true;
	for (; txn->sorted_count < count; txn->sorted_count++) {
		struct txn_inode *locked;
		int r = txn_lock(txn, inos[txn->sorted_count], &locked);

		if (r < 0)
			return r;
	}
	return 0;
}

int txn_lock(struct txn *txn, uint64_t ino, struct txn_inode **ret)
{
	return ino_is_hidden(ino) && !ino_in_snapshot(ino) ? -ESTALE : txn_lock_any(txn, ino, ret);
}

int txn_lock_renames(struct txn *txn)
{
	if (!txn->has_rename_mutex)
		txn->has_rename_mutex = pthread_mutex_trylock(&txn->fs->rename_mutex) == 0;
	txn->wants_rename_mutex = true;
	return txn->has_rename_mutex ? 0 : -ERESTART;
}

int txn_create(struct txn *txn, const struct inode *inode, struct txn_inode **ret)
{
	struct txn_inode *created;
	struct cached_inode *node;
	uint64_t ino;
	int r;

	r = ino_allocator_take(&txn->fs->ino_allocator, txn->view, &ino);
	if (r < 0)
		return r;

	r = inode_cache_pin_new(txn->fs->inode_cache, ino, inode->target, &node);
	if (r < 0)
		return r;

	/* Nobody locks an absent inode, so this is outside the order of locks. */
	r = pthread_rwlock_trywrlock(&node->lock);
	assert(r == 0);

	created = adopt(txn, node);
	created->inode = *inode;
	created->inode.atime = created->inode.birth_time = txn_now(txn);
	txn_touch_contents(txn, created);
	*ret = created;
	return 0;
}

struct timespec txn_now(struct txn *txn)
{
	if (!txn->has_now)
		txn->now = fs_now(txn->fs);
	txn->has_now = true;
	return txn->now;
}

void txn_touch(struct txn *txn, struct txn_inode *changed)
{
	assert(changed >= txn->inodes && changed < txn->inodes + txn->inode_count);
	changed->inode.ctime = txn_now(txn);
	changed->dirty = true;
}

void txn_touch_contents(struct txn *txn, struct txn_inode *changed)
{
	changed->inode.mtime = txn_now(txn);
	txn_touch(txn, changed);
}

struct lsm_batch *txn_batch(struct txn *txn)
{
	txn->uses_batch = true;
	return txn->work->batch;
}

struct buffer *txn_record(struct txn *txn)
{
	buffer_clear(&txn->work->record);
	return &txn->work->record;
}

void txn_put_record(struct txn *txn, struct fs_key key)
{
	const struct buffer *record = &txn->work->record;

	txn->out_of_memory |= record->failed;
	lsm_batch_put(txn_batch(txn), key.tree, key.bytes, key.size, record->data, record->size);
}

void txn_put_empty(struct txn *txn, struct fs_key key)
{
	lsm_batch_put(txn_batch(txn), key.tree, key.bytes, key.size, "", 0);
}

void txn_delete(struct txn *txn, struct fs_key key)
{
	lsm_batch_delete(txn_batch(txn), key.tree, key.bytes, key.size);
}

void txn_delete_range(struct txn *txn, struct fs_key start, struct fs_key end)
{
	lsm_batch_delete_range(txn_batch(txn), start.tree, start.bytes, start.size, end.bytes,
			       end.size);
}

/* What a batch adds to the totals. A decrease wraps around. */
struct totals_delta {
	struct counters counters;
	uint64_t orphans;
};

static void stage_inode(struct txn *txn, const struct txn_inode *locked, struct totals_delta *sum)
{
	const struct inode *old = locked->node->state == NODE_PRESENT ? &locked->node->inode : NULL;
	const struct inode *next = locked->deleted ? NULL : &locked->inode;
	bool was_orphan = old && old->links == 0, is_orphan = next && next->links == 0;

	if (next) {
		inode_encode(next, txn_record(txn));
		txn_put_record(txn, key_of_kind(locked->ino, KEY_INODE));
		sum->counters.inodes++;
		sum->counters.data_bytes += next->data_bytes;
	} else {
		txn_delete(txn, key_of_kind(locked->ino, KEY_INODE));
	}
	if (old) {
		sum->counters.inodes--;
		sum->counters.data_bytes -= old->data_bytes;
	}

	if (is_orphan && !was_orphan) {
		txn_put_empty(txn, key_of_orphan(locked->ino));
		sum->orphans++;
	} else if (was_orphan && !is_orphan) {
		txn_delete(txn, key_of_orphan(locked->ino));
		sum->orphans--;
	}
}

static void stage_counters(struct txn *txn, const struct counters *change)
{
	struct fs_key key = key_of_kind(0, KEY_COUNTERS);
	struct buffer *record = txn_record(txn);

	if (change->inodes == 0 && change->data_bytes == 0)
		return;

	counters_encode(change, record);
	txn->out_of_memory |= record->failed;
	lsm_batch_merge(txn_batch(txn), key.tree, key.bytes, key.size, record->data, record->size);
}

static void publish(struct txn *txn, const struct totals_delta *sum, struct post_commit *after)
{
	struct fs *fs = txn->fs;

	if (sum->counters.inodes != 0)
		fs->inodes += sum->counters.inodes;
	if (sum->orphans != 0)
		fs->orphans += sum->orphans;

	for (unsigned i = 0; i < txn->inode_count; i++) {
		struct txn_inode *locked = &txn->inodes[i];
		bool had_links = locked->node->inode.links > 0, is_due;

		if (!locked->dirty)
			continue;
		if (locked->deleted && !had_links)
			fs->reaped++;
		locked->node->run = locked->run;
		is_due = inode_cache_publish(fs->inode_cache, locked->node,
					     locked->deleted ? NULL : &locked->inode);
		is_due |= locked->inode.links == 0 &&
			  (locked->inode.flags & (INODE_BRANCH | INODE_DETACHED));
		if (is_due && had_links) {
			after->has_more_orphans |= after->orphan != 0;
			after->orphan = locked->ino;
		}
	}
}

/* Times alone may change: with writeback the kernel would offer them for ever. */
static bool writes_to_displaced(const struct txn *txn)
{
	for (unsigned i = 0; i < txn->inode_count && !txn->incidental; i++) {
		const struct txn_inode *locked = &txn->inodes[i];

		if ((locked->inode.flags & INODE_DISPLACED) && txn_inode_is_changed(locked) &&
		    (txn->uses_batch || locked->inode.size != locked->node->inode.size))
			return true;
	}
	return false;
}

static int admit(const struct txn *txn)
{
	const struct write_gate *gate = &txn->fs->gate;

	if (txn->before_write)
		return txn->before_write(txn->before_write_context);
	return gate->admit && !txn->incidental ? gate->admit(gate->context, txn) : 0;
}

static int write_batch(struct txn *txn)
{
	pthread_rwlock_t *gate = &txn->fs->gate.lock;
	int r;

	if (txn->before_write)
		pthread_rwlock_wrlock(gate);
	else if (!txn->nowait)
		pthread_rwlock_rdlock(gate);
	else if (pthread_rwlock_tryrdlock(gate) != 0)
		return -EAGAIN;

	r = admit(txn);
	if (r >= 0) {
		receipt_fill(txn);
		r = engine_result((txn->nowait ? lsm_try_write : lsm_write)(
			txn->view->db, txn->work->batch, &txn->write_options));
	}
	pthread_rwlock_unlock(gate);
	return r;
}

static int commit(struct txn *txn, struct post_commit *after)
{
	const struct fs_options *options = &txn->fs->options;
	struct totals_delta sum = { 0 };
	bool changes_keys = txn->uses_batch; /* other than the inodes' own */
	int r;

	if (writes_to_displaced(txn))
		return -ESTALE;

	for (unsigned i = 0; i < txn->inode_count; i++) {
		assert(txn->inodes[i].dirty || !txn->inodes[i].deleted);
		if (txn->inodes[i].dirty)
			stage_inode(txn, &txn->inodes[i], &sum);
	}
	stage_counters(txn, &sum.counters);
	if (txn->out_of_memory)
		return -ENOMEM;

	if (txn->result) {
		inode_to_attr(txn->result->ino, &txn->result->inode, &after->attr);
		after->has_attr = true;
	}
	/* Before the write, because nothing may fail after it. */
	if (txn->result && txn->holds_result) {
		r = inode_cache_hold(txn->fs->inode_cache, txn->result->ino);
		if (r < 0)
			return r;
		after->held = txn->result->ino;
	}

	r = write_batch(txn);
	if (r < 0)
		return r;

	for (unsigned i = 0; i < txn->inode_count && changes_keys; i++)
		read_ahead_note_change(txn->fs->read_ahead, txn->inodes[i].ino);
	publish(txn, &sum, after);
	after->needs_sync =
		!txn->incidental && (options->sync || (options->dirsync && txn->changes_directory));
	return 0;
}

static void unlock_all(struct txn *txn)
{
	unlock_inodes(txn);
	if (txn->inodes != txn->few)
		free(txn->inodes);
	if (txn->has_rename_mutex)
		pthread_mutex_unlock(&txn->fs->rename_mutex);
}

/* Starts afresh, holding the locks that the last attempt could not wait for. */
static void restart(struct txn *txn)
{
	struct cached_inode *contended = txn->contended;

	*txn = (struct txn){
		.fs = txn->fs,
		.view = txn->view,
		.work = txn->work,
		.inodes = txn->few,
		.has_rename_mutex = txn->wants_rename_mutex,
	};
	if (txn->has_rename_mutex)
		pthread_mutex_lock(&txn->fs->rename_mutex);
	if (contended) {
		pthread_rwlock_wrlock(&contended->lock);
		adopt(txn, contended);
	}
}

static bool has_changes(const struct txn *txn)
{
	for (unsigned i = 0; i < txn->inode_count; i++)
		if (txn->inodes[i].dirty)
			return true;

	/* The count alone would not tell: a batch that refused its first key is empty. */
	assert(txn->uses_batch || lsm_batch_count(txn->work->batch) == 0);
	return txn->uses_batch;
}

static int run_locked(struct fs *fs, txn_body_fn *body, void *request, struct post_commit *after)
{
	struct txn txn = { .fs = fs, .view = &fs->live, .inodes = txn.few };
	int r = workspace_take(&fs->workspaces, fs->live.db, &txn.work);
	bool has_repinned = false;

	if (r < 0)
		return r;

	for (;;) {
		r = body(&txn, request);
		if (r >= 0 && has_changes(&txn))
			r = commit(&txn, after);
		unlock_all(&txn);
		lsm_batch_clear(txn.work->batch);

		/* Its pin kept alive all that the search for room dropped from those tables. */
		if (r == -ENOSPC && txn.pins_tables && !has_repinned)
			has_repinned = true;
		else if (r != -ERESTART)
			break;
		restart(&txn);
	}

	if (txn.contended)
		inode_cache_unpin(fs->inode_cache, txn.contended);
	workspace_return(&fs->workspaces, txn.work);
	return r;
}

int txn_run_once(struct fs *fs, txn_body_fn *body, void *request, struct fs_attr *ret)
{
	struct post_commit after = { 0 };
	int r;

	if (fs->options.lsm.read_only)
		return -EROFS;

	r = run_locked(fs, body, request, &after);
	if (after.has_more_orphans)
		fs->reaper->reap_all(fs);
	else if (after.orphan != 0)
		fs->reaper->reap(fs, after.orphan);
	if (after.needs_sync)
		r = fs_sync(fs);

	if (r < 0 && after.held != 0)
		fs_forget(fs, after.held, 1);
	if (r >= 0 && ret && after.has_attr)
		*ret = after.attr;
	return r;
}

/* The kernel sends the FORGET that frees a deleted file at its leisure, so it may be on its way. */
static void await_forget(struct fs *fs, uint64_t reaped)
{
	for (int ms = 0; ms < FORGET_WAIT_MS && fs->orphans != 0 && fs->reaped == reaped; ms++)
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
}

bool txn_make_room(struct fs *fs, uint64_t reaped)
{
	/* This also waits for any orphan that another thread is freeing. */
	if (fs->orphans != 0) {
		fs->reaper->reap_all(fs);
		fs->reaper->free_queued(fs);
	}
	if (!fs->options.lsm.manual)
		await_forget(fs, reaped);
	return fs->reaped != reaped;
}

int txn_run(struct fs *fs, txn_body_fn *body, void *request, struct fs_attr *ret)
{
	uint64_t reaped = fs->reaped;
	int r;

	if (receipt_if_applied())
		return receipt_repeat(fs, ret);

	r = txn_run_once(fs, body, request, ret);
	return r == -ENOSPC && txn_make_room(fs, reaped) ? txn_run_once(fs, body, request, ret) : r;
}

int fs_sync(struct fs *fs)
{
	if (fs->options.lsm.read_only)
		return 0;

	/* Never ENOSPC, which would promise that nothing has changed and invite a retry. */
	return lsm_sync(fs->live.db) < 0 ? -EIO : 0;
}

void fs_forget(struct fs *fs, uint64_t ino, uint64_t count)
{
	if (inode_cache_forget(fs->lookups, ino, count))
		fs->reaper->reap(fs, ino);
}
