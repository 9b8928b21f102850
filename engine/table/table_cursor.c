#include "table/table_private.h"

/* Where a move is going. Without a key it wants the first that it meets. */
struct move {
	bool forward;
	const struct slice *key;
};

static struct table_cursor *table_cursor_of(struct cursor *cursor)
{
	return container_of(cursor, struct table_cursor, cursor);
}

static void drop_data(struct table_cursor *c)
{
	block_unref(TAKE(c->data_block));
	c->data.count = 0;
}

static void drop_partition(struct table_cursor *c)
{
	drop_data(c);
	block_unref(TAKE(c->index_block));
}

/* Going back from 0 wraps to a number that no count reaches. */
static uint32_t step(uint32_t number, struct move move)
{
	return move.forward ? number + 1 : number - 1;
}

/* The child in which the move starts; not below the count if there is none. */
static int first_child(const struct index_block *index, struct move move, uint32_t *ret)
{
	uint32_t rank = move.forward ? 0 : index->count;

	if (move.key && index->count > 0 &&
	    index_block_rank(index, *move.key, move.forward, &rank) < 0)
		return -EUCLEAN;

	*ret = (move.forward ? MAX(rank, 1) : MIN(rank, index->count)) - 1;
	return 0;
}

/* 0 if the move is to go on past the child that gave `error`. */
static int report_damage(struct table_cursor *c, const struct index_block *index, uint32_t number,
			 const struct index_child *child, int error)
{
	CLEANUP(buffer_release) struct buffer start = { 0 }, end = { 0 };
	struct table_damage damage = {
		c->table->file,
		child->block,
		.seq_max = child->seq_max,
		.error = error,
	};
	struct index_child before = { .block.offset = FILE_HEADER_SIZE };
	int r;

	if (!c->options.on_damage || error == -ENOMEM)
		return error;

	r = index_block_bound(index, number, &start);
	if (r < 0)
		return r;

	r = index_block_bound(index, number + 1, &end);
	if (r < 0)
		return r;
	if (slice_compare(buffer_slice(&start), buffer_slice(&end)) >= 0)
		return -EUCLEAN;

	if (index == &c->table->root.top) {
		if (number > 0 && index_block_child(index, number - 1, &before) < 0)
			return -EUCLEAN;
		damage.data_start = before.block.offset + before.block.size;
		damage.data_end =
			child->filter.size > 0 ? child->filter.offset : child->block.offset;
	}
	damage.start = buffer_slice(&start);
	damage.end = buffer_slice(&end);
	return c->options.on_damage(c->options.context, &damage);
}

static bool too_old(const struct table_cursor *c, const struct index_child *child)
{
	return c->options.newer_than > 0 && child->seq_max <= c->options.newer_than;
}

/* 1 with the partition in hand, 0 if it is to be skipped, or -errno. */
static int load_partition(struct table_cursor *c, uint32_t number, struct move move)
{
	const struct index_block *top = &c->table->root.top;
	struct block_request request = {
		.file = c->table->file,
		.kind = BLOCK_INDEX,
		.cache = c->options.streaming ? NULL : c->table->cache,
		/* A scan that passes through has no more use for it than for the data. */
		.priority = move.key ? CACHE_FAVOURED : CACHE_ORDINARY,
	};
	struct index_child child;
	int r;

	if (c->index_block && c->partition == number)
		return 1;

	drop_partition(c);
	r = index_block_child(top, number, &child);
	if (r < 0 || too_old(c, &child))
		return r;

	request.ref = child.block;
	r = block_get(&request, &c->index_block);
	if (r == 0)
		r = index_block_parse(block_bytes(c->index_block), &c->index);
	if (r < 0) {
		drop_partition(c);
		return report_damage(c, top, number, &child, r);
	}
	c->partition = number;
	return 1;
}

static int read_data(struct table_cursor *c, struct block_ref ref, struct slice *ret)
{
	struct block_request request = { c->table->file, ref, BLOCK_DATA, c->table->cache,
					 CACHE_ORDINARY };
	int r;

	if (c->options.streaming)
		return block_stream_read(&c->stream, c->table->file, ref, BLOCK_DATA, ret);

	r = block_get(&request, &c->data_block);
	if (r < 0)
		return r;

	*ret = block_bytes(c->data_block);
	return 0;
}

/* 1 with the data block in hand, 0 if it is to be skipped, or -errno. */
static int load_data(struct table_cursor *c, uint32_t number)
{
	struct index_child child;
	struct slice bytes;
	int r;

	if (c->data.count > 0 && c->child == number)
		return 1;

	drop_data(c);
	r = index_block_child(&c->index, number, &child);
	if (r < 0 || too_old(c, &child))
		return r;

	r = read_data(c, child.block, &bytes);
	if (r == 0)
		r = data_block_parse(bytes, &c->data);
	if (r < 0)
		return report_damage(c, &c->index, number, &child, r);

	c->child = number;
	return 1;
}

static int land(struct table_cursor *c, uint32_t position)
{
	struct data_record record;
	uint8_t *key = c->short_key;
	size_t size;

	if (!data_block_record(&c->data, position, &record))
		return -EUCLEAN;

	size = record.prefix.size + record.suffix.size;
	if (size > sizeof(c->short_key)) {
		buffer_clear(&c->long_key);
		key = buffer_extend(&c->long_key, size);
		if (!key)
			return -ENOMEM;
	}
	slice_copy_to(record.prefix, key);
	slice_copy_to(record.suffix, key + record.prefix.size);

	c->position = position;
	c->cursor.entry.key = slice_of(key, size);
	c->older = (struct decoder){ .rest = record.versions };
	return version_decode(&c->older, &c->cursor.entry);
}

static int enter_data(struct table_cursor *c, struct move move)
{
	uint32_t rank = move.forward ? 0 : c->data.count;

	if (move.key && data_block_rank(&c->data, *move.key, &rank) < 0)
		return -EUCLEAN;

	if (!move.forward)
		rank--;
	return rank < c->data.count ? land(c, rank) : 0;
}

/* Tries the partition's data blocks from `number` on. */
static int search_children(struct table_cursor *c, uint32_t number, struct move move)
{
	for (; number < c->index.count; number = step(number, move), move.key = NULL) {
		int r = load_data(c, number);

		if (r > 0)
			r = enter_data(c, move);
		if (r != 0)
			return r;
	}
	return 0;
}

static int search_partitions(struct table_cursor *c, uint32_t number, struct move move)
{
	for (; number < c->table->root.top.count; number = step(number, move), move.key = NULL) {
		int r = load_partition(c, number, move);
		uint32_t child;

		if (r > 0)
			r = first_child(&c->index, move, &child) < 0
				    ? -EUCLEAN
				    : search_children(c, child, move);
		if (r != 0)
			return r;
	}
	return 0;
}

static int search_table(struct table_cursor *c, struct move move)
{
	uint32_t number;
	int r;

	r = first_child(&c->table->root.top, move, &number);
	if (r < 0)
		return r;

	return search_partitions(c, number, move);
}

static int leave_data(struct table_cursor *c, struct move move)
{
	int r = search_children(c, step(c->child, move), move);

	return r != 0 ? r : search_partitions(c, step(c->partition, move), move);
}

static int cursor_seek(struct cursor *cursor, struct slice key)
{
	return search_table(table_cursor_of(cursor), (struct move){ .forward = true, .key = &key });
}

static int cursor_seek_before(struct cursor *cursor, const struct slice *key)
{
	return search_table(table_cursor_of(cursor), (struct move){ .key = key });
}

static int cursor_next(struct cursor *cursor)
{
	struct table_cursor *c = table_cursor_of(cursor);

	if (c->position + 1 < c->data.count)
		return land(c, c->position + 1);
	return leave_data(c, (struct move){ .forward = true });
}

static int cursor_prev(struct cursor *cursor)
{
	struct table_cursor *c = table_cursor_of(cursor);

	if (c->position - 1 < c->data.count)
		return land(c, c->position - 1);
	return leave_data(c, (struct move){ .forward = false });
}

static int cursor_older(struct cursor *cursor)
{
	return version_decode(&table_cursor_of(cursor)->older, &cursor->entry);
}

static void cursor_release(struct cursor *cursor)
{
	struct table_cursor *c = table_cursor_of(cursor);

	drop_partition(c);
	block_stream_release(&c->stream);
	buffer_release(&c->long_key);
}

void table_cursor_init(struct table_cursor *cursor, struct table *table,
		       const struct table_cursor_options *options)
{
	static const struct cursor_ops ops = {
		.seek = cursor_seek,
		.seek_before = cursor_seek_before,
		.next = cursor_next,
		.prev = cursor_prev,
		.older = cursor_older,
		.release = cursor_release,
	};

	*cursor = (struct table_cursor){ .cursor.ops = &ops, .table = table };
	if (options)
		cursor->options = *options;
}
