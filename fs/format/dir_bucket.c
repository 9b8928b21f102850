#include "format/dir_bucket.h"

#include "base/codec.h"
#include "format/inode.h"
#include "format/keys.h"

#include <sodium/crypto_shorthash_siphash24.h>

#define TYPE_SHIFT 12
/* slot_and_type has the type in this many low bits. */
#define TYPE_BITS 4
#define TYPE_MASK ((1U << TYPE_BITS) - 1)

uint32_t dir_bucket_hash(const uint8_t secret[NAME_SECRET_SIZE], struct slice name)
{
	uint8_t digest[crypto_shorthash_siphash24_BYTES];
	uint32_t hash;

	crypto_shorthash_siphash24(digest, name.data, name.size, secret);
	hash = load_le32(digest) & DIR_BUCKET_HASH_MAX;
	return hash == 0 ? 1 : hash;
}

void dir_bucket_encode(const struct dir_bucket *bucket, struct buffer *out)
{
	for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++) {
		const struct dir_entry *entry = &bucket->slots[slot];

		if (entry->ino == 0)
			continue;
		encode_u8(out, (uint8_t)(slot << TYPE_BITS | entry->type >> TYPE_SHIFT));
		encode_varint(out, entry->ino);
		encode_bytes(out, entry->name);
	}
}

bool name_is_dots(struct slice name)
{
	return slice_equal(name, slice_of(".", 1)) || slice_equal(name, slice_of("..", 2));
}

static bool entry_is_valid(const struct dir_entry *entry)
{
	struct slice name = entry->name;

	return ino_is_valid(entry->ino) && inode_type_is_valid(entry->type) && name.size > 0 &&
	       name.size <= FS_NAME_MAX && !name_is_dots(name) &&
	       !memchr(name.data, '/', name.size) && !memchr(name.data, 0, name.size);
}

int dir_bucket_decode(struct slice in, struct dir_bucket *ret)
{
	struct decoder d = { .rest = in };
	struct dir_bucket bucket = { 0 };
	unsigned lowest_slot = 0;

	do {
		unsigned slot_and_type = decode_u8(&d);
		unsigned slot = slot_and_type >> TYPE_BITS;
		struct dir_entry entry = { .type = (slot_and_type & TYPE_MASK) << TYPE_SHIFT };

		entry.ino = decode_varint(&d);
		entry.name = decode_bytes(&d);
		if (d.failed || slot < lowest_slot || slot >= DIR_BUCKET_SLOTS ||
		    !entry_is_valid(&entry) || dir_bucket_find(&bucket, entry.name) >= 0)
			return -EUCLEAN;

		bucket.slots[slot] = entry;
		lowest_slot = slot + 1;
	} while (d.rest.size > 0);

	*ret = bucket;
	return 0;
}

int dir_bucket_find(const struct dir_bucket *bucket, struct slice name)
{
	for (int slot = 0; slot < DIR_BUCKET_SLOTS; slot++)
		if (bucket->slots[slot].ino != 0 && slice_equal(bucket->slots[slot].name, name))
			return slot;
	return -1;
}

int dir_bucket_free_slot(const struct dir_bucket *bucket)
{
	for (int slot = 0; slot < DIR_BUCKET_SLOTS; slot++)
		if (bucket->slots[slot].ino == 0)
			return slot;
	return -1;
}
