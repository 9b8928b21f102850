/* Gathers the evidence about what a table has lost, while its sound entries go by in order. */
#pragma once

#include "compaction/merge.h"

/* Zero-initialise it. */
struct loss_builder {
	struct buffer ranges; /* (start:bytes end:bytes seq_max:varint filter:bytes)* */
	size_t range_count;
	struct table *table; /* that the filters are from, or NULL */

	/* What the sound entries refer to. */
	struct address_range *sound;
	size_t sound_count, sound_capacity;
};

void loss_builder_release(struct loss_builder *builder);

MUST_CHECK int loss_builder_add_sound(struct loss_builder *builder, const struct entry *versions,
				      size_t count);

/* Ranges ascend, and each lies within one partition of `table`, if that is not NULL. */
MUST_CHECK int loss_builder_add_range(struct loss_builder *builder, struct key_range range,
				      uint64_t seq_max, struct table *table);
void loss_builder_forget_ranges(struct loss_builder *builder);

/* Adds the loss, if there is one, to the job whose one input is the table. */
MUST_CHECK int loss_builder_finish(struct loss_builder *builder, struct merge_job *job);
