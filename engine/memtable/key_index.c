/*
 * A slot of a node is written once. One atomic word, the order, says which slots
 * count and how they sort, so a change fills fresh slots and then stores a new
 * order. A node that runs out of slots is copied into one or two new ones, which
 * take its place in the parent in the same way. The old node stays as it was, for
 * the readers that are still in it.
 */
#include "memtable/key_index.h"

#include "base/codec.h"

#include <assert.h>

#define SLOTS 15
/* An inner node with more children is split, since a copy would soon be full again. */
#define COPY_MAX 11
/* This many ascending inserts in a row predict more. */
#define RUN_MIN 3
/* A key's first version lies just after it, and a scan will want that too. */
#define ENTRY_PREFETCH_SIZE (3 * CACHE_LINE_SIZE)

struct index_node {
	/* 4 bits for the count, then 4 for the slot at each position. */
	_Atomic uint64_t order;
	uint8_t height; /* 0 for a leaf */
	uint8_t shared; /* leading bytes that the node's bounds, and so all its keys, share */
	uint8_t slots_used;
	uint8_t slots_at_birth;
	/* The four bytes after the shared ones, which settle most comparisons. */
	uint32_t heads[SLOTS];
	/* In an inner node, each child's lower bound; the first may be NULL. */
	struct index_key *keys[SLOTS];
	struct index_node *children[]; /* in inner nodes only */
};

/* The contents of a slot. */
struct node_item {
	struct index_key *key;
	struct index_node *child;
	uint32_t head; /* as the node that it comes from has it */
};

/* A new key for a leaf, or the one or two nodes that replace a child. */
struct change {
	struct node_item items[2];
	unsigned count;
};

static unsigned order_count(uint64_t order)
{
	return order & 15;
}

static unsigned order_slot(uint64_t order, unsigned position)
{
	return (order >> 4 >> (4 * position)) & 15;
}

static uint64_t order_insert(uint64_t order, unsigned position, unsigned slot)
{
	unsigned shift = 4 + 4 * position;
	uint64_t below = (UINT64_C(1) << shift) - 1;

	return ((order & ~below) << 4 | (uint64_t)slot << shift | (order & below)) + 1;
}

static uint64_t order_remove(uint64_t order, unsigned position)
{
	uint64_t below = (UINT64_C(1) << (4 + 4 * position)) - 1;

	return ((order >> 4 & ~below) | (order & below)) - 1;
}

static size_t node_size(unsigned height)
{
	return sizeof(struct index_node) + (height > 0 ? SLOTS * sizeof(struct index_node *) : 0);
}

static uint32_t head_of(struct slice key, size_t shared)
{
	uint32_t head = 0;

	if (key.size >= shared + 4)
		return load_be32(key.data + shared);

	for (size_t i = shared; i < shared + 4; i++)
		head = head << 8 | (i < key.size ? key.data[i] : 0U);
	return head;
}

static struct index_key *key_at(const struct index_place *place, unsigned position)
{
	return place->node->keys[order_slot(place->order, position)];
}

/* Compares keys that are known to begin with the same `shared` bytes. */
static inline int compare_after(const struct index_key *a, struct slice b, size_t shared)
{
	if (shared == 0)
		return slice_compare(index_key_slice(a), b);
	return slice_compare(slice_of(a->bytes + shared, a->size - shared),
			     slice_of(b.data + shared, b.size - shared));
}

/* The first position from `first` on whose key is above `key`, or equal unless `past_equal`. */
static inline unsigned search(const struct index_place *place, unsigned first, struct slice key,
			      bool past_equal)
{
	const struct index_node *node = place->node;
	uint32_t head = head_of(key, node->shared);
	unsigned count = order_count(place->order);
	uint64_t slots = place->order >> 4 >> (4 * first);
	unsigned low = first, high = first;

	/* Counting has no branch to mispredict, which beats bisecting so few. */
	for (unsigned i = first; i < count; i++, slots >>= 4) {
		low += node->heads[slots & 15] < head;
		high += node->heads[slots & 15] <= head;
	}

	/* Paths with a long part in common tie. Their cache misses had better overlap. */
	for (unsigned i = low; i < high; i++)
		__builtin_prefetch(key_at(place, i)->bytes + node->shared);

	while (low < high) {
		unsigned middle = (low + high) / 2;
		int order = compare_after(key_at(place, middle), key, node->shared);

		if (order == 0)
			return middle + past_equal;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline void prefetch(const void *start, size_t size)
{
	for (size_t offset = 0; offset < size; offset += CACHE_LINE_SIZE)
		__builtin_prefetch((const char *)start + offset);
}

static void enter(struct index_place *place, struct index_node *node)
{
	place->node = node;
	place->order = atomic_load_explicit(&node->order, memory_order_acquire);
}

/* Moves from an inner node into the child at its position. */
static inline void step_down(struct index_place *place)
{
	struct index_node *child = place->node->children[order_slot(place->order, place->position)];

	prefetch(child, node_size(place->node->height - 1U));
	place->low = key_at(place, place->position);
	if (place->position + 1 < order_count(place->order))
		place->high = key_at(place, place->position + 1);
	enter(place, child);
}

/*
 * Goes to the leaf for `key`, or with `before` for the keys just below it, and there
 * to the first position at or after `key`. NULL stands above all keys. Records the
 * inner nodes in `path`, unless that is NULL. Returns false if the index is empty.
 */
static inline bool descend(const struct key_index *index, const struct slice *key, bool before,
			   struct index_place *path, struct index_place *ret)
{
	struct index_node *root = atomic_load_explicit(&index->root, memory_order_acquire);
	struct index_place place = { 0 };

	if (!root)
		return false;

	for (enter(&place, root); place.node->height > 0; step_down(&place)) {
		place.position =
			(key ? search(&place, 1, *key, !before) : order_count(place.order)) - 1;
		if (path)
			path[place.node->height] = place;
	}
	place.position = key ? search(&place, 0, *key, false) : order_count(place.order);
	*ret = place;
	return true;
}

/* The key at a leaf's position, if it is `key`. */
static struct index_key *match(const struct index_place *place, struct slice key)
{
	const struct index_node *leaf = place->node;
	unsigned slot;

	if (place->position == order_count(place->order))
		return NULL;

	slot = order_slot(place->order, place->position);
	if (leaf->heads[slot] != head_of(key, leaf->shared) ||
	    !slice_equal(index_key_slice(leaf->keys[slot]), key))
		return NULL;
	return leaf->keys[slot];
}

const struct index_key *key_index_find(const struct key_index *index, struct slice key)
{
	struct index_place place;

	return descend(index, &key, false, NULL, &place) ? match(&place, key) : NULL;
}

/* The key at the position, or past a leaf's end the first of the next leaf. */
static const struct index_key *settle_forward(const struct key_index *index,
					      struct index_place *place)
{
	if (place->position == order_count(place->order)) {
		struct slice high;

		if (!place->high)
			return NULL;

		/* A lower bound is a key of its leaf, so this lands on one. */
		high = index_key_slice(place->high);
		descend(index, &high, false, NULL, place);
		for (unsigned i = 0; i < order_count(place->order); i++)
			prefetch(key_at(place, i), ENTRY_PREFETCH_SIZE);
	}
	return key_at(place, place->position);
}

const struct index_key *key_index_seek(const struct key_index *index, struct slice key,
				       struct index_place *place)
{
	return descend(index, &key, false, NULL, place) ? settle_forward(index, place) : NULL;
}

const struct index_key *key_index_next(const struct key_index *index, struct index_place *place)
{
	place->position++;
	return settle_forward(index, place);
}

const struct index_key *key_index_seek_before(const struct key_index *index,
					      const struct slice *key, struct index_place *place)
{
	/* The leaf's lower bound is below `key`, so only the first leaf can give position 0. */
	if (!descend(index, key, true, NULL, place) || place->position == 0)
		return NULL;
	return key_at(place, --place->position);
}

const struct index_key *key_index_prev(const struct key_index *index, struct index_place *place)
{
	struct slice low;

	if (place->position > 0)
		return key_at(place, --place->position);
	if (!place->low)
		return NULL;

	low = index_key_slice(place->low);
	return key_index_seek_before(index, &low, place);
}

static bool within_bounds(const struct index_place *place, struct slice key)
{
	return (!place->low || slice_compare(index_key_slice(place->low), key) <= 0) &&
	       (!place->high || slice_compare(key, index_key_slice(place->high)) < 0);
}

struct index_key *key_index_locate(struct key_index *index, struct slice key)
{
	struct index_place *leaf = &index->path[0];
	const struct index_node *previous = leaf->node;

	if (index->path_valid && index->clustered && within_bounds(leaf, key)) {
		unsigned count = order_count(leaf->order);

		if (slice_compare(index_key_slice(key_at(leaf, count - 1)), key) < 0)
			leaf->position = count;
		else
			leaf->position = search(leaf, 0, key, false);
		return match(leaf, key);
	}

	if (!descend(index, &key, false, index->path, leaf))
		return NULL;
	if (index->path_valid)
		index->clustered = leaf->node == previous;
	index->path_valid = true;
	return match(leaf, key);
}

static uint8_t shared_size(const struct index_key *low, const struct index_key *high)
{
	uint8_t size = 0;

	while (low && high && size < UINT8_MAX && size < low->size && size < high->size &&
	       low->bytes[size] == high->bytes[size])
		size++;
	return size;
}

static struct node_item with_head(struct node_item item, size_t shared)
{
	item.head = item.key ? head_of(index_key_slice(item.key), shared) : 0;
	return item;
}

static unsigned fill_slot(struct index_node *node, struct node_item item)
{
	unsigned slot = node->slots_used++;

	node->heads[slot] = item.head;
	node->keys[slot] = item.key;
	if (node->height > 0)
		node->children[slot] = item.child;
	return slot;
}

/* The items' heads were cut after `old_shared` bytes. Reusing them spares a cache miss a key. */
static struct index_node *node_new(struct arena *arena, unsigned height, uint8_t old_shared,
				   uint8_t shared, const struct node_item *items, unsigned count)
{
	struct index_node *node = arena_allocate_lines(arena, node_size(height));
	uint64_t order = 0;

	if (!node)
		return NULL;

	for (unsigned i = 0; i < count && shared != old_shared; i++)
		__builtin_prefetch(items[i].key);

	node->height = (uint8_t)height;
	node->shared = shared;
	node->slots_used = 0;
	node->slots_at_birth = (uint8_t)count;
	for (unsigned i = 0; i < count; i++)
		order = order_insert(order, i,
				     fill_slot(node, shared == old_shared
							     ? items[i]
							     : with_head(items[i], shared)));
	atomic_init(&node->order, order);
	return node;
}

static void change_in_place(struct index_place *place, const struct change *change)
{
	struct index_node *node = place->node;

	if (node->height > 0)
		place->order = order_remove(place->order, place->position);
	for (unsigned i = 0; i < change->count; i++)
		place->order =
			order_insert(place->order, place->position + i,
				     fill_slot(node, with_head(change->items[i], node->shared)));
	atomic_store_explicit(&node->order, place->order, memory_order_release);
}

/* Lists the node's items in order, with `change` made, and returns how many there are. */
static unsigned gather(const struct index_place *place, const struct change *change,
		       struct node_item items[static SLOTS + 1])
{
	const struct index_node *node = place->node;
	unsigned old_count = order_count(place->order);
	bool inner = node->height > 0;
	unsigned count = 0;

	for (unsigned i = 0; i <= old_count; i++) {
		unsigned slot;

		if (i == place->position)
			for (unsigned j = 0; j < change->count; j++)
				items[count++] = with_head(change->items[j], node->shared);
		if (i == old_count || (inner && i == place->position))
			continue;

		slot = order_slot(place->order, i);
		items[count++] =
			(struct node_item){ node->keys[slot], inner ? node->children[slot] : NULL,
					    node->heads[slot] };
	}
	return count;
}

/* Whether a full leaf's last inserts came in ascending order, just before the position. */
static bool continues_run(const struct index_place *place)
{
	if (place->node->slots_at_birth > SLOTS - RUN_MIN || place->position < RUN_MIN)
		return false;

	for (unsigned back = 1; back <= RUN_MIN; back++)
		if (order_slot(place->order, place->position - back) != SLOTS - back)
			return false;
	return true;
}

/* How many of `count` items go into the first copy. A run leaves full leaves behind it. */
static unsigned split_point(const struct index_place *place, unsigned count)
{
	if (place->node->height > 0)
		return count <= COPY_MAX ? count : count / 2;
	if (continues_run(place))
		return MIN(place->position + 1, SLOTS);
	return count / 2;
}

/* Copies a full node with `change` made, and turns `change` into what the parent needs. */
static int change_by_copy(const struct index_place *place, struct arena *arena,
			  struct change *change)
{
	struct node_item items[SLOTS + 1] = { 0 };
	unsigned height = place->node->height;
	uint8_t shared = place->node->shared;
	unsigned count = gather(place, change, items);
	unsigned split = split_point(place, count);
	struct index_key *middle = split < count ? items[split].key : place->high;
	struct index_node *left, *right = NULL;

	left = node_new(arena, height, shared, shared_size(place->low, middle), items, split);
	if (!left)
		return -ENOMEM;

	if (split < count) {
		right = node_new(arena, height, shared, shared_size(middle, place->high),
				 items + split, count - split);
		if (!right)
			return -ENOMEM;
	}

	*change =
		(struct change){ { { place->low, left, 0 }, { middle, right, 0 } }, right ? 2 : 1 };
	return 0;
}

int key_index_insert(struct key_index *index, struct arena *arena, struct index_key *key)
{
	struct index_node *root = atomic_load_explicit(&index->root, memory_order_relaxed);
	struct change change = { .items = { { .key = key } }, .count = 1 };
	unsigned levels = root ? root->height + 1U : 0;

	for (unsigned height = 0; height < levels; height++) {
		struct index_place *place = &index->path[height];
		int r;

		if (place->node->slots_used + change.count <= SLOTS) {
			change_in_place(place, &change);
			return 0;
		}

		index->path_valid = false;
		r = change_by_copy(place, arena, &change);
		if (r < 0)
			return r;
	}

	assert(levels < INDEX_HEIGHT_MAX);
	for (unsigned i = 0; i < change.count; i++)
		change.items[i] = with_head(change.items[i], 0);
	if (root && change.count == 1)
		root = change.items[0].child;
	else
		root = node_new(arena, levels, 0, 0, change.items, change.count);
	if (!root)
		return -ENOMEM;

	atomic_store_explicit(&index->root, root, memory_order_release);
	return 0;
}
