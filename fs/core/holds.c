#include "core/holds.h"

#define CAPACITY_MIN 16

void holds_release(struct holds *holds)
{
	free(holds->slots);
	*holds = (struct holds){ 0 };
}

/* The slot that holds `ino`, or the free one where it belongs. */
static struct hold *probe(const struct holds *holds, uint64_t ino)
{
	size_t mask = holds->capacity - 1;
	size_t at = ino_hash(ino) & mask;

	while (holds->slots[at].ino != 0 && holds->slots[at].ino != ino)
		at = (at + 1) & mask;
	return &holds->slots[at];
}

static bool resize(struct holds *holds, size_t capacity)
{
	struct holds resized = {
		.slots = calloc(capacity, sizeof(struct hold)),
		.capacity = capacity,
		.used = holds->used,
	};

	if (!resized.slots)
		return false;

	for (size_t i = 0; i < holds->capacity; i++)
		if (holds->slots[i].ino != 0)
			*probe(&resized, holds->slots[i].ino) = holds->slots[i];
	free(holds->slots);
	*holds = resized;
	return true;
}

struct hold *holds_find(const struct holds *holds, uint64_t ino)
{
	struct hold *hold = holds->capacity > 0 ? probe(holds, ino) : NULL;

	return hold && hold->ino != 0 ? hold : NULL;
}

struct hold *holds_add(struct holds *holds, uint64_t ino)
{
	struct hold *hold = holds_find(holds, ino);

	if (hold)
		return hold;
	if (holds->used >= holds->capacity / 4 * 3 &&
	    !resize(holds, MAX(holds->capacity * 2, CAPACITY_MIN)))
		return NULL;

	hold = probe(holds, ino);
	*hold = (struct hold){ .ino = ino };
	holds->used++;
	return hold;
}

void holds_remove(struct holds *holds, struct hold *hold)
{
	size_t mask = holds->capacity - 1;
	size_t gap = (size_t)(hold - holds->slots);

	/* Move back each later hold whose probe would otherwise stop at the gap. */
	for (size_t at = (gap + 1) & mask; holds->slots[at].ino != 0; at = (at + 1) & mask) {
		size_t displacement = (at - ino_hash(holds->slots[at].ino)) & mask;

		if (displacement >= ((at - gap) & mask)) {
			holds->slots[gap] = holds->slots[at];
			gap = at;
		}
	}
	holds->slots[gap].ino = 0;
	holds->used--;

	/* If this fails, the table merely stays large. */
	if (holds->capacity > CAPACITY_MIN && holds->used < holds->capacity / 8)
		resize(holds, holds->capacity / 2);
}
