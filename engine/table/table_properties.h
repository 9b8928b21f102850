/*
 * What a table says about its contents: summary, samples and addresses. The
 * builder works them out with this, and the checker does so again.
 *
 * samples := (key:bytes seq:varint kind:u8 weight:varint)*
 *
 * Lay the entries end to end, each as long as its weight. The samples are those
 * in which a multiple of the stride falls, and weigh one stride for each. The
 * stride is the least power of two that leaves at most 128 of them.
 */
#pragma once

#include "table/table.h"

#define SAMPLES_MAX 128

struct sampled_entry {
	struct buffer key;
	uint64_t seq;
	enum entry_kind kind;
	uint64_t start, end; /* the weight before the entry, and with it */
};

/* Zero-initialise it. After a failure it can only be released. */
struct table_properties {
	struct table_summary counts; /* without the bounds */
	struct buffer first_key, last_key;
	struct buffer fragments_start, fragments_end;
	struct buffer end;

	struct address_range *ranges;
	size_t range_count, range_capacity;

	struct sampled_entry samples[SAMPLES_MAX + 1];
	size_t sample_count;
	unsigned stride_shift;
	uint64_t weight;
};

void table_properties_release(struct table_properties *properties);

/* Adds the versions of one key, in the table's order. -EUCLEAN for a malformed reference. */
MUST_CHECK int table_properties_add(struct table_properties *properties,
				    const struct entry *versions, size_t count);
MUST_CHECK int table_properties_add_fragment(struct table_properties *properties,
					     const struct fragment *fragment);

/* Also normalizes `ranges`, and puts the last key and a zero in `end`. The keys are borrowed. */
MUST_CHECK int table_properties_finish(struct table_properties *properties,
				       struct table_summary *ret);

void table_properties_encode_samples(const struct table_properties *properties, struct buffer *out);

/* Borrows the key from the decoder. */
struct table_sample table_sample_decode(struct decoder *d);
