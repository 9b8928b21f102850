/*
 * Sweeps over the edges of the marks in key order. The marks are ranked, deletes
 * before lost ranges and newest first, so that each stripe between two snapshots
 * is a run of ranks, and only the first open mark of each run counts.
 */
#include "range/fragments.h"

struct edge {
	struct slice key;
	size_t rank;
	bool opens;
};

struct sweep {
	struct range_mark *marks; /* by rank */
	size_t count;
	size_t delete_count;
	size_t *stripe_ends; /* for each delete, the first rank past its stripe */
	uint64_t oldest_snapshot;
	struct edge *edges;

	/* A binary tree in heap order: is any mark below this node open? */
	bool *open;
	size_t leaves;

	struct fragment pending; /* has a start but no end yet */
	uint64_t *pending_seqs, *next_seqs;
	struct buffer encoded;
};

static void sweep_release(struct sweep *sweep)
{
	free(sweep->marks);
	free(sweep->stripe_ends);
	free(sweep->edges);
	free(sweep->open);
	free(sweep->pending_seqs);
	free(sweep->next_seqs);
	buffer_release(&sweep->encoded);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct range_mark *a = left, *b = right;

	if (a->lost != b->lost)
		return a->lost ? 1 : -1;
	return (a->seq < b->seq) - (a->seq > b->seq);
}

static int compare_edges(const void *left, const void *right)
{
	const struct edge *a = left, *b = right;

	return slice_compare(a->key, b->key);
}

static int sweep_init(struct sweep *sweep, const struct range_mark *marks, size_t count)
{
	sweep->count = count;
	for (sweep->leaves = 1; sweep->leaves <= count;)
		sweep->leaves *= 2;

	sweep->marks = calloc(count, sizeof(*sweep->marks));
	sweep->stripe_ends = calloc(count, sizeof(*sweep->stripe_ends));
	sweep->edges = calloc(2 * count, sizeof(*sweep->edges));
	sweep->open = calloc(2 * sweep->leaves, sizeof(*sweep->open));
	sweep->pending_seqs = calloc(count, sizeof(*sweep->pending_seqs));
	sweep->next_seqs = calloc(count, sizeof(*sweep->next_seqs));
	if (!sweep->marks || !sweep->stripe_ends || !sweep->edges || !sweep->open ||
	    !sweep->pending_seqs || !sweep->next_seqs)
		return -ENOMEM;

	memcpy(sweep->marks, marks, count * sizeof(*marks));
	qsort(sweep->marks, count, sizeof(*marks), compare_ranks);

	for (size_t rank = 0; rank < count; rank++) {
		const struct range_mark *mark = &sweep->marks[rank];

		sweep->edges[2 * rank] = (struct edge){ mark->start, rank, true };
		sweep->edges[2 * rank + 1] = (struct edge){ mark->end, rank, false };
		if (!mark->lost)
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
		for (; passed < snapshot_count && snapshots[passed] < sweep->marks[rank].seq;
		     passed++)
			end = rank + 1;
		sweep->stripe_ends[rank] = end;
	}
}

static void cross_edge(struct sweep *sweep, const struct edge *edge)
{
	size_t node = sweep->leaves + edge->rank;

	sweep->open[node] = edge->opens;
	for (node /= 2; node > 0; node /= 2)
		sweep->open[node] = sweep->open[2 * node] || sweep->open[2 * node + 1];
}

/* The first open mark at or after `rank`; the number of marks if there is none. */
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

/* What the open marks say, with the deletes in `next_seqs`. */
static struct fragment open_facts(struct sweep *sweep)
{
	struct fragment facts = { .delete_seqs = sweep->next_seqs };
	size_t rank = next_open(sweep, 0);

	for (; rank < sweep->delete_count; rank = next_open(sweep, sweep->stripe_ends[rank]))
		sweep->next_seqs[facts.delete_count++] = sweep->marks[rank].seq;

	if (rank < sweep->count &&
	    sweep->marks[rank].seq >= fragment_delete_seq(&facts, sweep->oldest_snapshot))
		facts.lost_seq = sweep->marks[rank].seq;
	return facts;
}

static bool same_facts(const struct fragment *a, const struct fragment *b)
{
	return a->lost_seq == b->lost_seq &&
	       slice_equal(slice_of(a->delete_seqs, a->delete_count * sizeof(uint64_t)),
			   slice_of(b->delete_seqs, b->delete_count * sizeof(uint64_t)));
}

/* Ends the pending fragment at `key` if the facts change there. */
static void cut(struct sweep *sweep, struct slice key)
{
	struct fragment facts = open_facts(sweep);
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

int fragments_build(const struct range_mark *marks, size_t count, const uint64_t *snapshots,
		    size_t snapshot_count, struct fragments *ret)
{
	CLEANUP(sweep_release) struct sweep sweep = { 0 };
	int r;

	if (count == 0) {
		*ret = (struct fragments){ 0 };
		return 0;
	}

	r = sweep_init(&sweep, marks, count);
	if (r < 0)
		return r;
	find_stripes(&sweep, snapshots, snapshot_count);

	for (size_t i = 0; i < 2 * count; i++) {
		const struct edge *edge = &sweep.edges[i];

		cross_edge(&sweep, edge);
		if (i + 1 == 2 * count || !slice_equal(edge->key, edge[1].key))
			cut(&sweep, edge->key);
	}

	r = buffer_status(&sweep.encoded);
	if (r < 0)
		return r;
	return fragments_decode(buffer_slice(&sweep.encoded), ret);
}
