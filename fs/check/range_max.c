/* A segment tree in heap order. What is added to all of a node's range stays in that node. */
#include "check/range_max.h"

#include <errno.h>
#include <stdlib.h>

struct range_max_node {
	uint64_t round;         /* a node of an earlier round counts as zeroed */
	struct maximum own;     /* added to its whole range */
	struct maximum highest; /* of that and what lies below */
};

/* A node, and the range that it stands for. */
struct position {
	size_t index, first, end;
};

int range_max_init(struct range_max *maxima, size_t size)
{
	*maxima = (struct range_max){ .nodes = calloc(4 * size, sizeof(*maxima->nodes)),
				      .size = size };
	return maxima->nodes ? 0 : -ENOMEM;
}

void range_max_release(struct range_max *maxima)
{
	free(maxima->nodes);
}

void range_max_clear(struct range_max *maxima)
{
	maxima->round++;
}

static struct range_max_node *node_at(struct range_max *maxima, struct position at)
{
	struct range_max_node *node = &maxima->nodes[at.index];

	if (node->round != maxima->round)
		*node = (struct range_max_node){ .round = maxima->round };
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

static struct maximum combine(struct maximum own, struct maximum left, struct maximum right)
{
	uint64_t below = MAX(left.value, right.value);

	return (struct maximum){ MAX(own.value, below), own.count + MAX(left.count, right.count) };
}

/* Returns the node's new maximum. */
static struct maximum add(struct range_max *maxima, struct position at, size_t first, size_t end,
			  uint64_t value)
{
	struct range_max_node *node = node_at(maxima, at);

	if (first <= at.first && at.end <= end) {
		node->own = (struct maximum){ MAX(node->own.value, value), node->own.count + 1 };
		node->highest = (struct maximum){ MAX(node->highest.value, value),
						  node->highest.count + 1 };
	} else if (first < at.end && at.first < end) {
		node->highest = combine(node->own, add(maxima, left_of(at), first, end, value),
					add(maxima, right_of(at), first, end, value));
	}
	return node->highest;
}

void range_max_add(struct range_max *maxima, size_t first, size_t end, uint64_t value)
{
	add(maxima, (struct position){ 1, 0, maxima->size }, first, end, value);
}

static struct maximum over(struct range_max *maxima, struct position at, size_t first, size_t end)
{
	const struct range_max_node *node = node_at(maxima, at);

	if (end <= at.first || at.end <= first)
		return (struct maximum){ 0 };
	if (node->highest.count == 0 || (first <= at.first && at.end <= end))
		return node->highest;
	return combine(node->own, over(maxima, left_of(at), first, end),
		       over(maxima, right_of(at), first, end));
}

struct maximum range_max_over(struct range_max *maxima, size_t first, size_t end)
{
	return over(maxima, (struct position){ 1, 0, maxima->size }, first, end);
}
