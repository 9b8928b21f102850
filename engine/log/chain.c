#include "log/chain.h"

void segment_links_note(struct segment_links *links, const struct record_reader *reader,
			const struct record *record)
{
	if (!reader->key)
		return;

	if (record->offset == FILE_HEADER_SIZE) {
		links->has_first = true;
		links->first = reader->followed_link;
	}
	if (links->valid_size == 0 || record_end(record) == links->valid_size)
		links->last = reader->link;
	else if (record->offset < links->valid_size && record_end(record) > links->valid_size)
		links->overruns = true;
}

uint64_t log_chain_advance(struct log_chain *chain, const struct segment_links *next)
{
	uint64_t start = next->has_first ? next->first : chain->link;
	bool breaks = chain->overruns || (chain->link != 0 && start != chain->link);
	bool continues = !breaks && chain->link != 0;
	bool is_empty =
		next->valid_size == FILE_HEADER_SIZE || (next->valid_size == 0 && next->last == 0);

	*chain = (struct log_chain){
		.link = is_empty ? start : next->last,
		.overruns = next->overruns,
		.foreign = chain->foreign ? continues : breaks,
	};
	return start;
}
