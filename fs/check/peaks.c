/* A segment tree in heap order. What is added to all of a node's range stays in that node. */
#include "check/peaks.h"

#include <errno.h>
#include <stdlib.h>

struct peak_node {
	uint64_t round;      /* a node of an earlier round counts as zeroed */
	struct peak own;     /* added to its whole range */
	struct peak highest; /* of that and what lies below */
};

/* A node, and the range that it stands for. */
struct position {
	size_t index, first, end;
};

int peaks_init(struct peaks *peaks, size_t size)
{
	*peaks = (struct peaks){ .nodes = calloc(4 * size, sizeof(*peaks->nodes)), .size = size };
	return peaks->nodes ? 0 : -ENOMEM;
}

void peaks_release(struct peaks *peaks)
{
	free(peaks->nodes);
}

void peaks_clear(struct peaks *peaks)
{
	peaks->round++;
}

static struct peak_node *node_at(struct peaks *peaks, struct position at)
{
	struct peak_node *node = &peaks->nodes[at.index];

	if (node->round != peaks->round)
		*node = (struct peak_node){ .round = peaks->round };
	return node;
}

static struct position left_of(struct position at)
{
	return (struct position){ 2 * at.index, at.first, (at.first + at.end) / 2 };
}

static struct position right_of(struct position at)
{
	return (struct position){ 2 * at.index + 1, (at.first + at.end) / 2, at.end };
}

static struct peak combine(struct peak own, struct peak left, struct peak right)
{
	uint64_t below = MAX(left.value, right.value);

	return (struct peak){ MAX(own.value, below), own.count + MAX(left.count, right.count) };
}

/* Returns the node's new peak. */
static struct peak add(struct peaks *peaks, struct position at, size_t first, size_t end,
		       uint64_t value)
{
	struct peak_node *node = node_at(peaks, at);

	if (first <= at.first && at.end <= end) {
		node->own = (struct peak){ MAX(node->own.value, value), node->own.count + 1 };
		node->highest =
			(struct peak){ MAX(node->highest.value, value), node->highest.count + 1 };
	} else if (first < at.end && at.first < end) {
		node->highest = combine(node->own, add(peaks, left_of(at), first, end, value),
					add(peaks, right_of(at), first, end, value));
	}
	return node->highest;
}

void peaks_add(struct peaks *peaks, size_t first, size_t end, uint64_t value)
{
	add(peaks, (struct position){ 1, 0, peaks->size }, first, end, value);
}

static struct peak over(struct peaks *peaks, struct position at, size_t first, size_t end)
{
	const struct peak_node *node = node_at(peaks, at);

	if (end <= at.first || at.end <= first)
		return (struct peak){ 0 };
	if (node->highest.count == 0 || (first <= at.first && at.end <= end))
		return node->highest;
	return combine(node->own, over(peaks, left_of(at), first, end),
		       over(peaks, right_of(at), first, end));
}

struct peak peaks_over(struct peaks *peaks, size_t first, size_t end)
{
	return over(peaks, (struct position){ 1, 0, peaks->size }, first, end);
}
