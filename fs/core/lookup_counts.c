#include "core/lookup_counts.h"

#include "core/lookup_file.h"

#include <assert.h>

#define CAPACITY_MIN 16
/* A page: in a file, each resize takes system calls. */
#define FILE_CAPACITY_MIN 256
/* In eighths of the capacity. They are far apart, so that a resize is not undone at once. */
#define GROW_AT_EIGHTHS 6
#define SHRINK_BELOW_EIGHTHS 1

void lookup_counts_release(struct lookup_counts *lookups)
{
	if (lookups->file)
		lookup_file_unmap(lookups->slots, lookups->capacity);
	else
		free(lookups->slots);
	*lookups = (struct lookup_counts){ 0 };
}

static size_t capacity_min(const struct lookup_counts *lookups)
{
	return lookups->file ? FILE_CAPACITY_MIN : CAPACITY_MIN;
}

/* The slot that holds `ino`, or the free one where it belongs. */
static struct lookup_count *probe(const struct lookup_counts *lookups, uint64_t ino)
{
	size_t mask = lookups->capacity - 1;
	size_t at = ino_hash(ino) & mask;

	while (lookups->slots[at].ino != 0 && lookups->slots[at].ino != ino)
		at = (at + 1) & mask;
	return &lookups->slots[at];
}

static bool resize(struct lookup_counts *lookups, size_t capacity)
{
	struct lookup_counts resized = {
		.capacity = capacity,
		.used = lookups->used,
		.file = lookups->file,
	};

	resized.slots = resized.file ? lookup_file_map(resized.file, capacity, &resized.offset)
				     : calloc(capacity, sizeof(struct lookup_count));
	if (!resized.slots)
		return false;

	for (size_t i = 0; i < lookups->capacity; i++)
		if (lookups->slots[i].ino != 0)
			*probe(&resized, lookups->slots[i].ino) = lookups->slots[i];
	if (lookups->file)
		lookup_file_punch(lookups->file, lookups->offset,
				  lookups->capacity * sizeof(struct lookup_count));
	lookup_counts_release(lookups);
	*lookups = resized;
	return true;
}

bool lookup_counts_reserve(struct lookup_counts *lookups, size_t count)
{
	size_t capacity = MAX(lookups->capacity, capacity_min(lookups));

	while (count > capacity / 8 * GROW_AT_EIGHTHS)
		capacity *= 2;
	return capacity == lookups->capacity || resize(lookups, capacity);
}

struct lookup_count *lookup_counts_find(const struct lookup_counts *lookups, uint64_t ino)
{
	struct lookup_count *entry = lookups->capacity > 0 ? probe(lookups, ino) : NULL;

	return entry && entry->ino != 0 ? entry : NULL;
}

struct lookup_count *lookup_counts_add(struct lookup_counts *lookups, uint64_t ino)
{
	struct lookup_count *entry = lookup_counts_find(lookups, ino);

	if (entry)
		return entry;
	if (!lookup_counts_reserve(lookups, lookups->used + 1))
		return NULL;

	entry = probe(lookups, ino);
	*entry = (struct lookup_count){ .ino = ino };
	lookups->used++;
	return entry;
}

void lookup_counts_remove(struct lookup_counts *lookups, struct lookup_count *entry)
{
	size_t mask = lookups->capacity - 1;
	size_t gap = (size_t)(entry - lookups->slots);

	assert(entry->ino != 0 && lookups->used > 0);
	/* Move back each later entry whose probe would otherwise stop at the gap. */
	for (size_t at = (gap + 1) & mask; lookups->slots[at].ino != 0; at = (at + 1) & mask) {
		size_t displacement = (at - ino_hash(lookups->slots[at].ino)) & mask;

		if (displacement >= ((at - gap) & mask)) {
			lookups->slots[gap] = lookups->slots[at];
			/* In a file, a death must find the entry in one slot or in both. */
			atomic_signal_fence(memory_order_seq_cst);
			gap = at;
		}
	}
	lookups->slots[gap] = (struct lookup_count){ 0 };
	lookups->used--;

	/* If this fails, the table merely stays large. */
	if (lookups->capacity > capacity_min(lookups) &&
	    lookups->used < lookups->capacity / 8 * SHRINK_BELOW_EIGHTHS)
		resize(lookups, lookups->capacity / 2);
}
