/*
 * Sorted, disjoint ranges of log addresses, stored in pages under a small top
 * level. A table lists what it keeps alive with one; a pack uses one as its map,
 * since a range's position there is the sum of the sizes before it.
 *
 * list := page* top, each a block
 * page := (gap:varint size:varint)+
 * top  := (end:le64 position:le64 page_offset:le64 page_size:le32)*
 *
 * A gap counts from the end of the range before it in the page, or from 0. `end`
 * is that of the page's last range, and `position` that of its first.
 */
#pragma once

#include "env/cache.h"
#include "format/value_ref.h"
#include "format/writer.h"
#include "table/block_io.h"

/* Sorts `ranges` and joins those that touch or overlap. Returns how many are left. */
size_t address_ranges_normalize(struct address_range *ranges, size_t count);

/* Appends normalized ranges, none at all included, and returns where the top level is. */
MUST_CHECK int address_list_write(struct writer *writer, const struct address_range *ranges,
				  size_t count, struct block_ref *ret);

/*
 * Finds the stored range that holds all of `wanted`: 1, with the sum of the
 * sizes of all addresses listed before wanted.start, or 0. Pages go through `cache`.
 */
MUST_CHECK int address_list_locate(struct store_file *file, struct cache *cache,
				   struct block_ref top, struct address_range wanted,
				   uint64_t *position);

/* Replaces `range`, which is zeros at a page's start, with the next. False if that is damaged. */
bool address_page_next(struct decoder *page, struct address_range *range);

/* Reads the ranges in order, holding one page and bypassing the cache. */
struct address_reader;

/* Starts at the first range that ends after `from`. `file` must outlive the reader. */
MUST_CHECK int address_reader_new(struct store_file *file, struct block_ref top, uint64_t from,
				  struct address_reader **ret);
void address_reader_free(struct address_reader *reader);
DEFINE_CLEANUP(struct address_reader, address_reader_free)

MUST_CHECK int address_reader_next(struct address_reader *reader, struct address_range *ret);

/* Where the reader's pages lie, for a checker. */
size_t address_reader_page_count(const struct address_reader *reader);
struct block_ref address_reader_page(const struct address_reader *reader, size_t index);
