/*
 * Sweeps over the edges of the range tombstones in key order. They are ranked, deletes
 * before lost ranges and newest first, so that each stripe between two snapshots is
 * a run of ranks, and only the first open tombstone of each run counts.
 *
 * That still leaves a delete for each snapshot in each fragment, so n overlapping
 * deletes with a snapshot after each make n fragments of n deletes. Most hide
 * nothing that the one before did not. A pruning sweep reads the versions that lie
 * in each fragment, and keeps only these:
 *
 *   - the first delete after each version, and the first after a loss;
 *   - the oldest, which hides what older runs hold;
 *   - the newest, by which a transaction finds a conflict.
 *
 * Every snapshot reads the same through them, and they are no more than the
 * versions, plus three for each fragment.
 */
#include "range/fragments.h"

/* The oldest and the newest delete, which no pruning takes. */
#define DELETES_ALWAYS_KEPT 2
#define NO_RANK SIZE_MAX

struct edge {
	struct slice key;
	size_t rank;
	bool opens;
};

struct stripe {
	size_t first, end; /* ranks */
	bool chosen;       /* at the rank of a delete that is in `chosen` */
};

struct sweep {
	struct range_tombstone *tombstones; /* by rank */
	size_t count;
	size_t delete_count;
	struct stripe *stripes; /* for each delete */
	uint64_t oldest_snapshot;
	struct edge *edges;

	/* A binary tree in heap order: is any tombstone below this node open? */
	bool *open;
	size_t leaves;

	struct fragment pending; /* has a start but no end yet */
	uint64_t *pending_seqs, *next_seqs;
	struct buffer encoded;

	/* After this many more prunable deletes, the sweep starts again with pruning. */
	uint64_t allowance;

	/* Only while pruning. */
	const struct version_feed *feed;
	int has_version; /* what the feed returned last */
	struct entry version;
	size_t *chosen; /* the ranks of the deletes that the next fragment needs */
	size_t chosen_count;
};

static void sweep_release(struct sweep *sweep)
{
	free(sweep->tombstones);
	free(sweep->stripes);
	free(sweep->chosen);
	free(sweep->edges);
	free(sweep->open);
	free(sweep->pending_seqs);
	free(sweep->next_seqs);
	buffer_release(&sweep->encoded);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct range_tombstone *a = left, *b = right;

	if (a->lost != b->lost)
		return a->lost ? 1 : -1;
	return (a->seq < b->seq) - (a->seq > b->seq);
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return slice_compare(a->key, b->key);
}

static int sweep_init(struct sweep *sweep, const struct range_tombstone *tombstones, size_t count)
{
	sweep->count = count;
	for (sweep->leaves = 1; sweep->leaves <= count;)
		sweep->leaves *= 2;

	sweep->tombstones = calloc(count, sizeof(*sweep->tombstones));
	sweep->stripes = calloc(count, sizeof(*sweep->stripes));
	sweep->edges = calloc(2 * count, sizeof(*sweep->edges));
	sweep->open = calloc(2 * sweep->leaves, sizeof(*sweep->open));
	sweep->pending_seqs = calloc(count, sizeof(*sweep->pending_seqs));
	sweep->next_seqs = calloc(count, sizeof(*sweep->next_seqs));
	if (!sweep->tombstones || !sweep->stripes || !sweep->edges || !sweep->open ||
	    !sweep->pending_seqs || !sweep->next_seqs)
		return -ENOMEM;

	memcpy(sweep->tombstones, tombstones, count * sizeof(*tombstones));
	qsort(sweep->tombstones, count, sizeof(*tombstones), compare_ranks);

	for (size_t rank = 0; rank < count; rank++) {
		const struct range_tombstone *tombstone = &sweep->tombstones[rank];

		sweep->edges[2 * rank] = (struct edge){ tombstone->start, rank, true };
		sweep->edges[2 * rank + 1] = (struct edge){ tombstone->end, rank, false };
		if (!tombstone->lost)
			sweep->delete_count++;
	}
	qsort(sweep->edges, 2 * count, sizeof(*sweep->edges), compare_edges);
	return 0;
}

static void find_stripes(struct sweep *sweep, const uint64_t *snapshots, size_t snapshot_count)
{
	size_t end = sweep->delete_count;
	size_t passed = 0;

	sweep->oldest_snapshot = snapshot_count > 0 ? snapshots[0] : UINT64_MAX;
	for (size_t rank = sweep->delete_count; rank-- > 0;) {
		for (; passed < snapshot_count && snapshots[passed] < sweep->tombstones[rank].seq;
		     passed++)
			end = rank + 1;
		sweep->stripes[rank].end = end;
	}
	for (size_t rank = 1; rank < sweep->delete_count; rank++)
		sweep->stripes[rank].first = sweep->stripes[rank - 1].end == rank
						     ? rank
						     : sweep->stripes[rank - 1].first;
}

static void cross_edge(struct sweep *sweep, const struct edge *edge)
{
	size_t node = sweep->leaves + edge->rank;

	sweep->open[node] = edge->opens;
	for (node /= 2; node > 0; node /= 2)
		sweep->open[node] = sweep->open[2 * node] || sweep->open[2 * node + 1];
}

/* The first open tombstone at or after `rank`; the number of tombstones if there is none. */
static size_t next_open(const struct sweep *sweep, size_t rank)
{
	size_t node = sweep->leaves + rank;

	while (!sweep->open[node]) {
		while (node % 2 == 1)
			node /= 2;
		if (node == 0)
			return sweep->count;
		node++;
	}
	while (node < sweep->leaves)
		node = sweep->open[2 * node] ? 2 * node : 2 * node + 1;
	return node - sweep->leaves;
}

/* The last open tombstone before `rank`, or NO_RANK. */
static size_t previous_open(const struct sweep *sweep, size_t rank)
{
	size_t node = sweep->leaves + rank;

	do {
		while (node % 2 == 0)
			node /= 2;
		if (node == 1)
			return NO_RANK;
		node--;
	} while (!sweep->open[node]);

	while (node < sweep->leaves)
		node = sweep->open[2 * node + 1] ? 2 * node + 1 : 2 * node;
	return node - sweep->leaves;
}

static size_t count_deletes_after(const struct sweep *sweep, uint64_t seq)
{
	size_t low = 0, high = sweep->delete_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (sweep->tombstones[middle].seq > seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Chooses the delete that counts in the stripe of the open one at `rank`, if that is a delete. */
static void choose(struct sweep *sweep, size_t rank)
{
	if (rank >= sweep->delete_count)
		return;

	rank = next_open(sweep, sweep->stripes[rank].first);
	if (!sweep->stripes[rank].chosen)
		sweep->chosen[sweep->chosen_count++] = rank;
	sweep->stripes[rank].chosen = true;
}

static void choose_first_after(struct sweep *sweep, uint64_t seq)
{
	choose(sweep, previous_open(sweep, count_deletes_after(sweep, seq)));
}

static int compare_sizes(const void *left, const void *right)
{
	size_t a = *(const size_t *)left, b = *(const size_t *)right;

	return (a > b) - (a < b);
}

/* Lists the open deletes that the keys before `end` need. Returns their number. */
static size_t list_needed_deletes(struct sweep *sweep, struct slice end)
{
	size_t lost = next_open(sweep, sweep->delete_count);

	sweep->chosen_count = 0;
	choose(sweep, next_open(sweep, 0));
	choose_first_after(sweep, 0);
	if (lost < sweep->count)
		choose_first_after(sweep, sweep->tombstones[lost].seq);

	while (sweep->has_version > 0 && slice_compare(sweep->version.key, end) < 0) {
		choose_first_after(sweep, sweep->version.seq);
		sweep->has_version = sweep->feed->next(sweep->feed->context, &sweep->version);
	}

	qsort(sweep->chosen, sweep->chosen_count, sizeof(*sweep->chosen), compare_sizes);
	for (size_t i = 0; i < sweep->chosen_count; i++) {
		sweep->stripes[sweep->chosen[i]].chosen = false;
		sweep->next_seqs[i] = sweep->tombstones[sweep->chosen[i]].seq;
	}
	return sweep->chosen_count;
}

static size_t list_open_deletes(struct sweep *sweep)
{
	size_t count = 0;

	for (size_t rank = next_open(sweep, 0); rank < sweep->delete_count;
	     rank = next_open(sweep, sweep->stripes[rank].end))
		sweep->next_seqs[count++] = sweep->tombstones[rank].seq;
	return count;
}

/* What the open tombstones say of the keys before `end`, with the deletes in `next_seqs`. */
static struct fragment open_facts(struct sweep *sweep, struct slice end)
{
	struct fragment facts = { .delete_seqs = sweep->next_seqs };
	size_t rank = next_open(sweep, sweep->delete_count);

	if (sweep->feed)
		facts.delete_count = list_needed_deletes(sweep, end);
	/* A version that could not be read may need any of them. */
	if (!sweep->feed || sweep->has_version < 0)
		facts.delete_count = list_open_deletes(sweep);

	if (rank < sweep->count &&
	    sweep->tombstones[rank].seq >= fragment_delete_seq(&facts, sweep->oldest_snapshot))
		facts.lost_seq = sweep->tombstones[rank].seq;
	return facts;
}

static bool same_facts(const struct fragment *a, const struct fragment *b)
{
	return a->lost_seq == b->lost_seq &&
	       slice_equal(slice_of(a->delete_seqs, a->delete_count * sizeof(uint64_t)),
			   slice_of(b->delete_seqs, b->delete_count * sizeof(uint64_t)));
}

/* Ends the pending fragment at `key` if the facts change there. */
static void cut(struct sweep *sweep, struct slice key, struct fragment facts)
{
	uint64_t *spare = sweep->pending_seqs;

	if (same_facts(&facts, &sweep->pending))
		return;

	sweep->pending.end = key;
	if (sweep->pending.lost_seq > 0 || sweep->pending.delete_count > 0)
		fragment_encode(&sweep->pending, &sweep->encoded);

	facts.start = key;
	sweep->pending = facts;
	sweep->pending_seqs = sweep->next_seqs;
	sweep->next_seqs = spare;
}

/* Returns 1, 0 if the allowance ran out, or -errno. */
static int sweep_run(struct sweep *sweep, struct fragments *ret)
{
	size_t edge_count = 2 * sweep->count;
	int r;

	for (size_t i = 0; i < edge_count; i++) {
		const struct edge *edge = &sweep->edges[i];
		bool is_last = i + 1 == edge_count;
		struct fragment facts;
		size_t prunable;

		cross_edge(sweep, edge);
		if (!is_last && slice_equal(edge->key, edge[1].key))
			continue;

		facts = open_facts(sweep, is_last ? edge->key : edge[1].key);
		if (sweep->has_version == -ENOMEM || sweep->has_version == -ECANCELED)
			return sweep->has_version;

		prunable = facts.delete_count - MIN(facts.delete_count, DELETES_ALWAYS_KEPT);
		if (prunable > sweep->allowance)
			return 0;
		sweep->allowance -= prunable;
		cut(sweep, edge->key, facts);
	}

	r = buffer_status(&sweep->encoded);
	if (r == 0)
		r = fragments_decode(buffer_slice(&sweep->encoded), ret);
	return r < 0 ? r : 1;
}

/* Goes back to the first edge, to prune from there on. */
static int start_pruning(struct sweep *sweep, const struct version_feed *feed)
{
	sweep->chosen = calloc(sweep->count, sizeof(*sweep->chosen));
	if (!sweep->chosen)
		return -ENOMEM;

	memset(sweep->open, 0, 2 * sweep->leaves * sizeof(*sweep->open));
	buffer_clear(&sweep->encoded);
	sweep->pending = (struct fragment){ 0 };
	sweep->allowance = UINT64_MAX;
	sweep->feed = feed;

	/* Versions before the first edge have no delete over them. */
	do
		sweep->has_version = feed->next(feed->context, &sweep->version);
	while (sweep->has_version > 0 &&
	       slice_compare(sweep->version.key, sweep->edges[0].key) < 0);
	return 0;
}

int fragments_build_pruned(const struct range_tombstone *tombstones, size_t count,
			   const uint64_t *snapshots, size_t snapshot_count,
			   const struct version_feed *feed, struct fragments *ret)
{
	CLEANUP(sweep_release) struct sweep sweep = { 0 };
	int r;

	if (count == 0) {
		*ret = (struct fragments){ 0 };
		return 0;
	}

	r = sweep_init(&sweep, tombstones, count);
	if (r < 0)
		return r;
	find_stripes(&sweep, snapshots, snapshot_count);

	sweep.allowance = feed ? feed->allowance : UINT64_MAX;
	r = sweep_run(&sweep, ret);
	if (r == 0 && feed)
		r = start_pruning(&sweep, feed) ?: sweep_run(&sweep, ret);
	return MIN(r, 0);
}

int fragments_build(const struct range_tombstone *tombstones, size_t count,
		    const uint64_t *snapshots, size_t snapshot_count, struct fragments *ret)
{
	return fragments_build_pruned(tombstones, count, snapshots, snapshot_count, NULL, ret);
}
