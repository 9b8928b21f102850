/*
 * A file of the memory storage: what it reads as, and what of that is durable.
 * Thread-safe, since a hard link puts it into several storages.
 */
#pragma once

#include "support/storage/memory.h"

struct memory_inode;

/* With one reference; NULL without memory. */
struct memory_inode *memory_inode_new(void);
struct memory_inode *memory_inode_ref(struct memory_inode *inode);
void memory_inode_unref(struct memory_inode *inode);
DEFINE_CLEANUP(struct memory_inode, memory_inode_unref)

/* The other name lies in another storage, so nobody learns when it is removed. */
void memory_inode_note_link(struct memory_inode *inode);
bool memory_inode_was_linked(const struct memory_inode *inode);

uint64_t memory_inode_size(struct memory_inode *inode);
uint64_t memory_inode_digest(struct memory_inode *inode);

MUST_CHECK int memory_inode_read(struct memory_inode *inode, uint64_t offset,
				 const struct iovec *vectors, size_t count);

/* Writes the first `size` bytes of the vectors. */
MUST_CHECK int memory_inode_write(struct memory_inode *inode, uint64_t offset,
				  const struct iovec *vectors, uint64_t size);
MUST_CHECK int memory_inode_resize(struct memory_inode *inode, uint64_t size);

/* Makes as much durable as `landing` says, and forgets that the rest is not. */
MUST_CHECK int memory_inode_sync(struct memory_inode *inode, enum memory_landing landing);

/* From `offset` on the file reads as what is durable, unless any of it is unsynced. */
void memory_inode_drop_cache(struct memory_inode *inode, uint64_t offset);

MUST_CHECK int memory_inode_flip(struct memory_inode *inode, uint64_t offset, uint8_t mask);

/* The file as the crash leaves it; NULL without memory. */
struct memory_inode *memory_inode_crash(struct memory_inode *inode, enum memory_crash crash,
					uint64_t seed);

static inline uint64_t memory_landed(enum memory_landing landing, uint64_t amount)
{
	if (landing == LANDS_NOTHING)
		return 0;
	return landing == LANDS_HALF ? amount / 2 : amount;
}
