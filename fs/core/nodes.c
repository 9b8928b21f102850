#include "core/nodes.h"

#include "base/lock.h"
#include "core/holds.h"

#define SHARDS 64

struct shard {
	pthread_mutex_t mutex; /* guards the rest, and all of its nodes but their `run` */
	struct holds holds;
	struct node **chains;
	struct list unpinned; /* least recently used first */
	uint64_t bytes;
};

struct nodes {
	uint64_t shard_bytes_max;
	size_t chain_count; /* of a shard; a power of two */
	struct shard shards[SHARDS];
};

static struct shard *shard_of(struct nodes *nodes, uint64_t ino)
{
	return &nodes->shards[ino % SHARDS];
}

/* The pointer to the node, or the NULL at the end of its chain. */
static struct node **link_of(struct nodes *nodes, uint64_t ino)
{
	struct node **link =
		&shard_of(nodes, ino)->chains[ino_hash(ino) & (nodes->chain_count - 1)];

	while (*link && (*link)->ino != ino)
		link = &(*link)->next;
	return link;
}

static struct node *node_new(uint64_t ino)
{
	struct node *node = malloc(sizeof(*node));

	if (!node)
		return NULL;

	/* A stream of readers must not starve a writer. */
	*node = (struct node){
		.ino = ino,
		.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	};
	list_init(&node->unpinned);
	return node;
}

static void evict(struct nodes *nodes, struct node *node)
{
	*link_of(nodes, node->ino) = node->next;
	list_remove(&node->unpinned);
	shard_of(nodes, node->ino)->bytes -= sizeof(*node) + node->inode.target.size;
	pthread_rwlock_destroy(&node->lock);
	free((void *)node->inode.target.data);
	free(node);
}

int nodes_new(uint64_t cache_size, struct nodes **ret)
{
	struct nodes *nodes = calloc(1, sizeof(*nodes));
	bool failed = false;

	if (!nodes)
		return -ENOMEM;

	nodes->shard_bytes_max = cache_size / SHARDS;
	nodes->chain_count = 16;
	while (nodes->chain_count < nodes->shard_bytes_max / sizeof(struct node))
		nodes->chain_count *= 2;

	for (size_t i = 0; i < SHARDS; i++) {
		struct shard *shard = &nodes->shards[i];

		pthread_mutex_init(&shard->mutex, NULL);
		list_init(&shard->unpinned);
		shard->chains = calloc(nodes->chain_count, sizeof(*shard->chains));
		failed |= !shard->chains;
	}
	if (failed) {
		nodes_free(nodes);
		return -ENOMEM;
	}

	*ret = nodes;
	return 0;
}

void nodes_free(struct nodes *nodes)
{
	if (!nodes)
		return;

	for (size_t i = 0; i < SHARDS; i++) {
		struct shard *shard = &nodes->shards[i];

		while (!list_empty(&shard->unpinned))
			evict(nodes, container_of(shard->unpinned.next, struct node, unpinned));
		free(shard->chains);
		holds_release(&shard->holds);
		pthread_mutex_destroy(&shard->mutex);
	}
	free(nodes);
}

/* Finds or makes the node and pins it. NULL if there is no memory. */
static struct node *pin(struct nodes *nodes, uint64_t ino, enum node_state *state)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);
	struct node **link = link_of(nodes, ino);
	struct node *node = *link;

	if (!node) {
		node = *link = node_new(ino);
		if (!node)
			return NULL;
		shard->bytes += sizeof(*node);
	}
	list_remove(&node->unpinned);
	node->pins++;
	*state = node->state;
	return node;
}

void nodes_unpin(struct nodes *nodes, struct node *node)
{
	struct shard *shard = shard_of(nodes, node->ino);
	WITH_MUTEX(&shard->mutex);

	if (--node->pins > 0)
		return;

	if (node->state == NODE_PRESENT)
		list_append(&shard->unpinned, &node->unpinned);
	else
		evict(nodes, node);
	while (shard->bytes > nodes->shard_bytes_max && !list_empty(&shard->unpinned))
		evict(nodes, container_of(shard->unpinned.next, struct node, unpinned));
}

/* Under the shard's mutex. */
static int keep_target(struct shard *shard, struct node *node, struct slice target)
{
	uint8_t *copy;

	if (target.size == 0)
		return 0;

	copy = malloc(target.size);
	if (!copy)
		return -ENOMEM;

	slice_copy_to(target, copy);
	node->inode.target = slice_of(copy, target.size);
	shard->bytes += target.size;
	return 0;
}

static void assign(struct node *node, const struct inode *inode)
{
	struct slice target = node->inode.target;

	node->state = inode ? NODE_PRESENT : NODE_ABSENT;
	if (inode) {
		node->inode = *inode;
		node->inode.target = target;
	}
}

/*
 * Takes what was read (NULL: nothing), unless someone else has been faster.
 * Reading needs no lock: a writer would have had to fill the node first, so if
 * it is still unread, nothing has changed since it was pinned.
 */
static int fill(struct nodes *nodes, struct node *node, const struct inode *inode)
{
	struct shard *shard = shard_of(nodes, node->ino);
	WITH_MUTEX(&shard->mutex);

	if (node->state == NODE_UNREAD) {
		if (inode && keep_target(shard, node, inode->target) < 0)
			return -ENOMEM;
		assign(node, inode);
	}
	return node->state == NODE_PRESENT ? 0 : -ESTALE;
}

static int load(struct nodes *nodes, const struct fs_view *view, struct node *node)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	struct inode inode;
	int r = fs_view_get_inode(view, node->ino, &value, &inode);

	return r < 0 ? r : fill(nodes, node, r > 0 ? &inode : NULL);
}

int nodes_pin(struct nodes *nodes, const struct fs_view *view, uint64_t ino, struct node **ret)
{
	enum node_state state;
	struct node *node;
	int r = 0;

	if (!ino_is_valid(ino))
		return -ESTALE;

	node = pin(nodes, ino, &state);
	if (!node)
		return -ENOMEM;

	if (state != NODE_PRESENT)
		r = state == NODE_UNREAD ? load(nodes, view, node) : -ESTALE;
	if (r < 0) {
		nodes_unpin(nodes, node);
		return r;
	}

	*ret = node;
	return 0;
}

static int prepare(struct shard *shard, struct node *node, struct slice target)
{
	WITH_MUTEX(&shard->mutex);

	/* Only a lease that has gone back can give out a number that is in use. */
	if (node->state == NODE_PRESENT)
		return -EIO;

	node->state = NODE_ABSENT;
	return keep_target(shard, node, target);
}

int nodes_pin_new(struct nodes *nodes, uint64_t ino, struct slice target, struct node **ret)
{
	enum node_state state;
	struct node *node = pin(nodes, ino, &state);
	int r;

	if (!node)
		return -ENOMEM;

	r = prepare(shard_of(nodes, ino), node, target);
	if (r < 0) {
		nodes_unpin(nodes, node);
		return r;
	}

	*ret = node;
	return 0;
}

/* Under the shard's mutex. */
static int add_hold(struct shard *shard, uint64_t ino)
{
	struct hold *hold = holds_add(&shard->holds, ino);

	if (!hold || hold->count == HOLD_COUNT_MAX)
		return -ENOMEM;

	hold->count++;
	return 0;
}

/* Returns 1, 0 if the inode must be read first, or -errno. */
static int read_cached(struct nodes *nodes, uint64_t ino, bool hold, struct inode *ret)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);
	struct node *node = *link_of(nodes, ino);

	if (!node || node->state == NODE_UNREAD)
		return 0;
	if (node->state == NODE_ABSENT ||
	    (hold && node->inode.links == 0 && !holds_find(&shard->holds, ino)))
		return -ESTALE;
	if (hold && add_hold(shard, ino) < 0)
		return -ENOMEM;

	if (node->pins == 0) {
		list_remove(&node->unpinned);
		list_append(&shard->unpinned, &node->unpinned);
	}
	*ret = node->inode;
	return 1;
}

int nodes_read(struct nodes *nodes, const struct fs_view *view, uint64_t ino, bool hold,
	       struct inode *ret)
{
	struct node *node;
	int r = read_cached(nodes, ino, hold, ret);

	if (r != 0)
		return MIN(r, 0);

	r = nodes_pin(nodes, view, ino, &node);
	if (r < 0)
		return r;

	r = read_cached(nodes, ino, hold, ret);
	nodes_unpin(nodes, node);
	return r > 0 ? 0 : r == 0 ? -ESTALE : r;
}

bool nodes_publish(struct nodes *nodes, struct node *node, const struct inode *inode)
{
	struct shard *shard = shard_of(nodes, node->ino);
	WITH_MUTEX(&shard->mutex);
	bool was_orphan = node->state == NODE_PRESENT && node->inode.links == 0;
	bool orphan = inode && inode->links == 0;
	struct hold *hold;

	assign(node, inode);
	if (!orphan && !was_orphan)
		return false;

	hold = holds_find(&shard->holds, node->ino);
	if (hold)
		hold->orphan = orphan;
	return orphan && !hold;
}

int nodes_hold(struct nodes *nodes, uint64_t ino)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);

	return add_hold(shard, ino);
}

bool nodes_is_held(struct nodes *nodes, uint64_t ino)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);

	return holds_find(&shard->holds, ino) != NULL;
}

bool nodes_forget(struct nodes *nodes, uint64_t ino, uint64_t count)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);
	struct hold *hold = holds_find(&shard->holds, ino);
	bool orphan;

	if (!hold)
		return false;
	if (count < hold->count) {
		hold->count = (hold->count - count) & HOLD_COUNT_MAX;
		return false;
	}

	orphan = hold->orphan;
	holds_remove(&shard->holds, hold);
	return orphan;
}

void nodes_forget_all(struct nodes *nodes)
{
	for (size_t i = 0; i < SHARDS; i++) {
		WITH_MUTEX(&nodes->shards[i].mutex);

		holds_release(&nodes->shards[i].holds);
	}
}

void nodes_mark(struct nodes *nodes, uint64_t ino, unsigned marks, int writers)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);
	struct hold *hold = holds_find(&shard->holds, ino);

	if (!hold)
		return;

	hold->marks |= marks & HOLD_MARKS_ALL;
	if (hold->writers != HOLD_WRITERS_MAX)
		hold->writers = (unsigned)MAX((int)hold->writers + writers, 0) & HOLD_WRITERS_MAX;
}

static unsigned marks_of(const struct hold *hold)
{
	return (unsigned)hold->marks | FS_CACHE_HELD | (hold->writers > 0 ? FS_CACHE_WRITER : 0);
}

unsigned nodes_marks(struct nodes *nodes, uint64_t ino)
{
	struct shard *shard = shard_of(nodes, ino);
	WITH_MUTEX(&shard->mutex);
	const struct hold *hold = holds_find(&shard->holds, ino);

	return hold ? marks_of(hold) : 0;
}

static int collect(struct shard *shard, unsigned mark, struct fs_inodes *list)
{
	WITH_MUTEX(&shard->mutex);

	for (size_t i = 0; i < shard->holds.capacity; i++) {
		struct hold *hold = &shard->holds.slots[i];

		if (hold->ino == 0 || !(marks_of(hold) & mark))
			continue;
		if (ARRAY_RESERVE(list->inos, list->capacity, list->count + 1) < 0)
			return -ENOMEM;
		list->inos[list->count++] = hold->ino;
		hold->marks &= ~(unsigned)FS_CACHE_WRITTEN_BACK & HOLD_MARKS_ALL;
	}
	return 0;
}

int nodes_collect(struct nodes *nodes, unsigned mark, struct fs_inodes *list)
{
	int r = 0;

	for (size_t i = 0; i < SHARDS && r == 0; i++)
		r = collect(&nodes->shards[i], mark, list);
	return r;
}
