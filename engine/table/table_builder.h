/* Writes one table. For one thread. */
#pragma once

#include "table/table.h"

struct table_options {
	enum lsm_codec codec;
	size_t block_size;
	unsigned bloom_bits; /* 0 for no filters */
	size_t prefix_size;  /* 0 for no prefix filter */
};

struct table_builder;

/* Borrows `writer`, which the caller finishes after table_builder_finish(). */
MUST_CHECK int table_builder_new(struct writer *writer, const struct table_options *options,
				 struct table_builder **ret);
void table_builder_free(struct table_builder *builder);
DEFINE_CLEANUP(struct table_builder, table_builder_free)

/* Adds one key: all of its versions, newest first. Keys come in ascending order. */
MUST_CHECK int table_builder_add(struct table_builder *builder, const struct entry *versions,
				 size_t count);

/* Fragments come in ascending order too, at any time between the keys. */
MUST_CHECK int table_builder_add_fragment(struct table_builder *builder,
					  const struct fragment *fragment);

/* About what the file's size would be if it were finished now. */
uint64_t table_builder_size(const struct table_builder *builder);

/* After table_builder_finish(): bounds on the addresses that the entries refer to, or zeros. */
struct address_range table_builder_addresses(const struct table_builder *builder);

/* The table must not be empty. The summary's keys are valid until the builder is freed. */
MUST_CHECK int table_builder_finish(struct table_builder *builder,
				    const struct table_origin *origin, struct table_summary *ret);
