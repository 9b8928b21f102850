/* Walks a pack. Only the tables know where its units begin, so the payload is not verified. */
#include "log/pack.h"
#include "inspect/walk.h"

static void tell_map(struct walk *walk, struct store_file *file, const struct value_file_info *info)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = NULL;
	struct address_range range;
	uint64_t total = 0;
	int r = address_reader_new(file, info->map, 0, &reader);

	TELL(walk, 0, "map", lsm_number("offset", info->map.offset),
	     lsm_number("size", info->map.size));
	while (r >= 0 && walk_goes_on(walk) && (r = address_reader_next(reader, &range)) > 0) {
		TELL(walk, 1, "range", lsm_number("segment", address_segment(range.start)),
		     lsm_number("offset", address_offset(range.start)),
		     lsm_number("size", range.end - range.start),
		     lsm_number("position", FILE_HEADER_SIZE + total));
		total += range.end - range.start;
	}
	if (r < 0 || total != info->payload)
		walk_damage(walk, "map", FILE_HEADER_SIZE + info->payload, 0, r < 0 ? r : -EUCLEAN);
}

static int read_root(struct store_file *file, struct block_ref ref, struct value_file_info *ret)
{
	CLEANUP(buffer_release) struct buffer root = { 0 };
	int r = block_read(file, ref, BLOCK_ROOT, &root);

	return r < 0 ? r : pack_root_decode(buffer_slice(&root), ret);
}

void walk_pack(struct walk *walk, struct store_file *file)
{
	struct value_file_info info = { 0 };
	struct block_ref root;
	int r;

	r = root_block_locate(file, &root);
	if (r < 0) {
		walk_damage(walk, "footer", MAX(store_file_size(file), FOOTER_SIZE) - FOOTER_SIZE,
			    FOOTER_SIZE, r);
		return;
	}

	r = read_root(file, root, &info);
	if (r < 0) {
		walk_damage(walk, block_kind_name(BLOCK_ROOT), root.offset, root.size, r);
		return;
	}

	TELL(walk, 0, "payload", lsm_number("offset", FILE_HEADER_SIZE),
	     lsm_number("size", info.payload), lsm_flag("verified", false));
	for (size_t i = 0; i < info.member_count; i++)
		TELL(walk, 1, "member", lsm_number("segment", info.members[i].segment));
	tell_map(walk, file, &info);
	free(info.members);
}
