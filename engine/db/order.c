/*
 * A table does not know its level, but any key that two tables share says which
 * is the newer, and tables that share none may lie in either order.
 */
#include "db/rebuild.h"
#include "table/table_salvage.h"

struct node {
	struct placed_table *table;
	struct fragments fragments;
	bool has_holes;       /* it has lost keys, which it may have shared with others */
	size_t waits[2];      /* its links to unplaced older tables: guessed, and proven */
	size_t first_link;    /* of those that name it as the older, once they are sorted */
	size_t layer, lowest; /* from 1 at the bottom; 0 until it is placed */
};

struct link {
	size_t newer, older;
	bool proven;
};

struct order {
	struct recovery *recovery;
	struct node *nodes; /* by first key */
	size_t count;
	struct link *links;
	size_t link_count, link_capacity;

	/* While the keys of one node are read: */
	size_t current, next;
	size_t *open; /* the nodes that the keys have reached, and whose order is not known */
	size_t open_count;
};

static void order_release(struct order *order)
{
	for (size_t i = 0; i < order->count; i++)
		fragments_release(&order->nodes[i].fragments);
	free(order->nodes);
	free(order->links);
	free(order->open);
}

static const struct table_summary *summary_of(const struct node *node)
{
	return &node->table->handle->summary;
}

static bool nodes_overlap(const struct node *a, const struct node *b)
{
	return a != b &&
	       key_ranges_overlap(table_range(a->table->handle), table_range(b->table->handle));
}

static int add_link(struct order *order, size_t newer, size_t older, bool proven)
{
	if (ARRAY_RESERVE(order->links, order->link_capacity, order->link_count + 1) < 0)
		return -ENOMEM;

	order->links[order->link_count++] = (struct link){ newer, older, proven };
	order->nodes[newer].waits[proven]++;
	return 0;
}

/* Takes the sequence numbers of what two nodes did to one key. 1 if they settle the order. */
static int link_by_seq(struct order *order, size_t a, uint64_t a_seq, size_t b, uint64_t b_seq)
{
	/* An input that is kept beside the outputs of its job shares versions with them. */
	if (a_seq == b_seq) {
		order->recovery->unsure = true;
		return 0;
	}
	return (a_seq > b_seq ? add_link(order, a, b, true) : add_link(order, b, a, true)) ?: 1;
}

/* 1 if the other node has a version of the key or deletes it, which settles their order. */
static int compare_key(struct order *order, const struct entry *entry, size_t other)
{
	const struct node *node = &order->nodes[other];
	uint64_t seq = fragments_cover(&node->fragments, entry->key, SEQ_MAX).delete_seq;
	struct table_hit hit;
	struct table *table;
	int r = 0;

	if (seq == 0 && (r = table_handle_open(node->table->handle, &table)) == 0 &&
	    (r = table_get(table, entry->key, filter_hash(entry->key), &hit)) > 0) {
		seq = hit.entry.seq;
		block_unref(hit.block);
	}
	if (seq > 0)
		return link_by_seq(order, order->current, entry->seq, other, seq);

	/* What cannot be looked up is compared when that table's own remains are read. */
	return r < 0 && !error_is_damage(r) ? r : 0;
}

static int on_key(void *context, const struct entry *versions, size_t count)
{
	struct order *order = context;
	struct slice key = versions->key;

	for (; order->next < order->count &&
	       slice_compare(summary_of(&order->nodes[order->next])->start, key) <= 0;
	     order->next++)
		if (order->next != order->current)
			order->open[order->open_count++] = order->next;

	for (size_t i = order->open_count; i-- > 0;) {
		size_t other = order->open[i];
		int r = slice_compare(key, summary_of(&order->nodes[other])->end) >= 0
				? 1
				: compare_key(order, versions, other);

		if (r < 0)
			return r;
		if (r > 0)
			order->open[i] = order->open[--order->open_count];
	}
	return 0;
}

static int compare_fragments(struct order *order, size_t a, size_t b)
{
	const struct fragments *x = &order->nodes[a].fragments, *y = &order->nodes[b].fragments;

	for (size_t i = 0, j = 0; i < x->count && j < y->count;) {
		const struct fragment *f = &x->items[i], *g = &y->items[j];

		if (f->delete_count > 0 && g->delete_count > 0 &&
		    key_ranges_overlap((struct key_range){ f->start, f->end },
				       (struct key_range){ g->start, g->end }))
			return link_by_seq(order, a, f->delete_seqs[0], b, g->delete_seqs[0]);
		if (slice_compare(f->end, g->end) < 0)
			i++;
		else
			j++;
	}
	return 0;
}

static int read_fragments(struct node *node)
{
	CLEANUP(table_salvage_release) struct table_salvage found = { 0 };
	struct table_handle *handle = node->table->handle;
	int r = handle->summary.fragments > 0
			? table_salvage_read(&found, handle->file, table_range(handle))
			: 0;

	node->has_holes = handle->summary.fragments > 0 && !found.has_fragments;
	node->fragments = found.fragments;
	found.fragments = (struct fragments){ 0 };
	for (size_t i = 0; i < node->fragments.count; i++)
		node->has_holes |= node->fragments.items[i].lost_seq > 0;

	if (!node->has_holes)
		handle->flags &= ~(unsigned)TABLE_HAS_LOST;
	return r;
}

static int find_links(struct order *order, size_t index)
{
	CLEANUP(table_salvage_release)
	struct table_salvage found = { .on_key = on_key, .context = order };
	struct node *node = &order->nodes[index];
	bool overlaps = false;
	int r = 0;

	for (size_t i = 0; i < order->count && !overlaps; i++)
		overlaps = nodes_overlap(node, &order->nodes[i]);
	if (!overlaps)
		return 0;

	order->current = index;
	order->next = order->open_count = 0;
	r = table_salvage_read(&found, node->table->handle->file, table_range(node->table->handle));
	node->has_holes |= found.entries != summary_of(node)->entries;

	for (size_t i = 0; i < order->count && r >= 0; i++) {
		if (!nodes_overlap(node, &order->nodes[i]))
			continue;
		if (i < index)
			r = compare_fragments(order, index, i);

		/* Unless proven wrong, holes lie on top: an error is better than an old version. */
		if (r >= 0 && node->has_holes)
			r = summary_of(&order->nodes[i])->seq_min <= summary_of(node)->seq_max
				    ? add_link(order, index, i, false)
				    : add_link(order, i, index, false);
	}
	return r < 0 ? r : 0;
}

static int compare_links(const void *left, const void *right)
{
	const struct link *a = left, *b = right;

	return (a->older > b->older) - (a->older < b->older);
}

static bool goes_first(const struct node *a, const struct node *b)
{
	for (size_t proven = 2; proven-- > 0;)
		if ((a->waits[proven] > 0) != (b->waits[proven] > 0))
			return a->waits[proven] == 0;
	return summary_of(a)->seq_max < summary_of(b)->seq_max;
}

/* Puts the oldest unplaced node in the lowest layer that its links and its neighbours allow. */
static void place_next(struct order *order)
{
	struct node *node = NULL, *end = order->nodes + order->count;
	size_t *taken = order->open, index;

	for (struct node *other = order->nodes; other < end; other++)
		if (other->layer == 0 && (!node || goes_first(other, node)))
			node = other;
	if (!node)
		return;
	order->recovery->unsure |= node->waits[true] > 0;

	memset(taken, 0, (order->count + 2) * sizeof(*taken));
	for (const struct node *other = order->nodes; other < end; other++)
		if (other->layer > 0 && nodes_overlap(node, other))
			taken[other->layer] = true;
	for (node->layer = node->lowest + 1; taken[node->layer];)
		node->layer++;

	index = (size_t)(node - order->nodes);
	for (size_t i = node->first_link; i < order->link_count && order->links[i].older == index;
	     i++) {
		struct node *newer = &order->nodes[order->links[i].newer];

		newer->waits[order->links[i].proven]--;
		newer->lowest = MAX(newer->lowest, node->layer);
	}

	if (node->layer < LSM_LEVELS)
		node->table->placement =
			(struct placement){ LSM_LEVELS - (unsigned)node->layer, 0 };
	else
		node->table->placement = (struct placement){ 0, node->layer - LSM_LEVELS };
}

static int order_tree(struct recovery *recovery, struct placed_table *tables, size_t count)
{
	CLEANUP(order_release) struct order order = { .recovery = recovery };
	int r = 0;

	order.nodes = calloc(count, sizeof(*order.nodes));
	order.open = calloc(count + 2, sizeof(*order.open));
	if (!order.nodes || !order.open)
		return -ENOMEM;

	for (; order.count < count && r == 0; order.count++) {
		order.nodes[order.count].table = &tables[order.count];
		r = read_fragments(&order.nodes[order.count]);
	}
	for (size_t i = 0; i < count && r == 0; i++)
		r = find_links(&order, i);
	if (r < 0)
		return r;

	if (order.link_count > 0)
		qsort(order.links, order.link_count, sizeof(*order.links), compare_links);
	for (size_t i = order.link_count; i-- > 0;)
		order.nodes[order.links[i].older].first_link = i;
	for (size_t i = 0; i < count; i++)
		place_next(&order);
	return 0;
}

static int compare_tables(const void *left, const void *right)
{
	const struct table_handle *a = ((const struct placed_table *)left)->handle;
	const struct table_handle *b = ((const struct placed_table *)right)->handle;
	int order = slice_compare(a->summary.start, b->summary.start);

	if (a->tree != b->tree)
		return a->tree < b->tree ? -1 : 1;
	return order ?: table_handle_number(a) < table_handle_number(b) ? -1 : 1;
}

/* Before the placements are replaced: finds a table that overlaps another of its run. */
static void note_overlap(struct recovery *recovery, const struct placed_table *tables, size_t count)
{
	for (const struct placed_table *a = tables; a < tables + count; a++)
		for (const struct placed_table *b = tables; b < a; b++)
			if (a->handle->tree == b->handle->tree &&
			    a->placement.level == b->placement.level &&
			    a->placement.run == b->placement.run &&
			    key_ranges_overlap(table_range(a->handle), table_range(b->handle)))
				recovery->overlapping = store_file_identity(a->handle->file);
}

int rebuild_placements(struct recovery *recovery, struct placed_table *tables, size_t count)
{
	int r = 0;

	qsort(tables, count, sizeof(*tables), compare_tables);
	if (!recovery->rebuilt)
		note_overlap(recovery, tables, count);

	for (size_t first = 0, end = 0; first < count && r == 0; first = end) {
		while (end < count && tables[end].handle->tree == tables[first].handle->tree)
			end++;
		r = order_tree(recovery, tables + first, end - first);
	}
	return r;
}
