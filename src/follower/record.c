#include "follower/record.h"

#include "base/codec.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* A place in the memfd is an offset and a size, in one word. */
#define SIZE_BITS 32

static uint64_t offset_of(uint64_t place)
{
	return place >> SIZE_BITS;
}

static size_t size_of(uint64_t place)
{
	return (uint32_t)place;
}

static void encode(const struct follower_record *record, struct buffer *out)
{
	encode_varint(out, record->numbering.shift);
	encode_varint(out, record->numbering.highest);
	encode_varint(out, record->snapshot_id);
	encode_varint(out, record->snapshot_created_ns);
	encode_varint(out, record->root_birth_ns);
	for (size_t i = 0; i < record->head_count; i++)
		encode_bytes(out, record->heads[i]);
}

int follower_record_save(struct handover *handover, const struct follower_record *record)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int32_t *fd = &handover->record->descriptors[HANDOVER_FOLLOWER];
	uint64_t before = handover->record->follower_place, offset;

	if (*fd == 0) {
		int memory = memfd_create("lsmfs-follower", MFD_CLOEXEC);

		if (memory < 0)
			return -errno;
		*fd = memory;
	}

	encode(record, &bytes);
	offset = bytes.size <= offset_of(before) ? 0 : offset_of(before) + size_of(before);
	if (bytes.failed || offset + bytes.size > UINT32_MAX ||
	    pwrite(*fd, bytes.data, bytes.size, (off_t)offset) != (ssize_t)bytes.size)
		return -ENOMEM;

	handover->record->follower_place = offset << SIZE_BITS | bytes.size;
	return 0;
}

int follower_record_load(const struct handover *handover, struct buffer *bytes,
			 struct follower_record *ret)
{
	uint64_t place = handover->record->follower_place;
	struct decoder d;

	if (!buffer_extend(bytes, size_of(place)) ||
	    pread(handover->record->descriptors[HANDOVER_FOLLOWER], bytes->data, bytes->size,
		  (off_t)offset_of(place)) != (ssize_t)bytes->size)
		return -ENOMEM;

	d = (struct decoder){ .rest = buffer_slice(bytes) };
	ret->numbering.shift = decode_varint(&d);
	ret->numbering.highest = decode_varint(&d);
	ret->snapshot_id = decode_varint(&d);
	ret->snapshot_created_ns = decode_varint(&d);
	ret->root_birth_ns = decode_varint(&d);
	while (d.rest.size > 0 && !d.failed && ret->head_count < ARRAY_SIZE(ret->heads))
		ret->heads[ret->head_count++] = decode_bytes(&d);
	return decoder_done(&d) ? 0 : -EBADMSG;
}
