#include "log/pack.h"

#include "log/gather.h"

#include <assert.h>

#define COPY_SIZE MIB
#define MEMBER_SIZE_MIN 9

void pack_root_encode(const struct value_file_info *info, struct buffer *out)
{
	encode_varint(out, info->payload);
	block_ref_encode(info->map, out);
	encode_varint(out, info->member_count);
	for (size_t i = 0; i < info->member_count; i++) {
		encode_varint(out, info->members[i].segment);
		encode_le64(out, info->members[i].salt);
	}
}

int pack_root_decode(struct slice in, struct value_file_info *ret)
{
	CLEANUP(freep) struct pack_member *members = NULL;
	struct decoder d = { .rest = in };
	uint64_t payload = decode_bounded(&d, INT64_MAX);
	struct block_ref map = block_ref_decode(&d);
	size_t count = (size_t)decode_bounded(&d, d.rest.size / MEMBER_SIZE_MIN);

	if (count == 0)
		return -EUCLEAN;

	members = calloc(count, sizeof(*members));
	if (!members)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		members[i].segment = (uint32_t)decode_bounded(&d, UINT32_MAX - 1);
		members[i].salt = decode_le64(&d);
		if (i > 0 && members[i].segment <= members[i - 1].segment)
			return -EUCLEAN;
	}
	if (d.failed)
		return -EUCLEAN;

	ret->payload = payload;
	ret->map = map;
	ret->members = TAKE(members);
	ret->member_count = count;
	return 0;
}

/* Copies `count` ranges of one segment, so that a failed read names the file at fault. */
static int copy_ranges(struct pack_job *job, const struct address_range *ranges, size_t count,
		       uint8_t *buffer, struct writer *writer)
{
	CLEANUP(gather_release) struct gather gather = { .storage = job->env->storage };
	uint64_t address = ranges[0].start;
	size_t next = 0;
	int r = 0;

	while (next < count && r == 0) {
		size_t filled = 0;

		while (next < count && filled < COPY_SIZE && r == 0) {
			struct address_range part = { address, ranges[next].end };

			part.end = MIN(part.end, address + COPY_SIZE - filled);
			r = gather_add_stored(&gather, job->values, part, buffer + filled);
			filled += (size_t)(part.end - part.start);
			address = part.end;
			if (address == ranges[next].end && ++next < count)
				address = ranges[next].start;
		}
		if (r == 0)
			r = gather_run(&gather);
		if (r < 0 && r != -ENOMEM)
			job->unreadable = ranges;
		if (r == 0)
			r = writer_append(writer, slice_of(buffer, filled));
	}
	return r;
}

static int copy_payload(struct pack_job *job, struct writer *writer, struct value_file_info *info)
{
	CLEANUP(freep) uint8_t *buffer = malloc(COPY_SIZE);
	size_t capacity = 0;

	if (!buffer)
		return -ENOMEM;

	for (size_t first = 0, end = 0; first < job->range_count; first = end) {
		uint32_t segment = address_segment(job->ranges[first].start);
		struct value_location location;
		int r;

		while (end < job->range_count && address_segment(job->ranges[end].start) == segment)
			end++;

		r = copy_ranges(job, job->ranges + first, end - first, buffer, writer);
		if (r < 0)
			return r;

		r = ARRAY_RESERVE(info->members, capacity, info->member_count + 1);
		if (r < 0)
			return r;

		r = value_store_locate(job->values, job->ranges[first], &location);
		if (r < 0)
			return r;

		store_file_unref(location.file);
		info->members[info->member_count++] =
			(struct pack_member){ segment, location.salt };
	}
	info->payload = writer_offset(writer) - FILE_HEADER_SIZE;
	return 0;
}

static int write_contents(struct pack_job *job, struct writer *writer, struct value_file_info *info)
{
	CLEANUP(buffer_release) struct buffer root = { 0 };
	int r;

	r = copy_payload(job, writer, info);
	if (r < 0)
		return r;

	r = address_list_write(writer, job->ranges, job->range_count, &info->map);
	if (r < 0)
		return r;

	pack_root_encode(info, &root);
	r = buffer_status(&root);
	return r < 0 ? r : root_block_write(writer, buffer_slice(&root));
}

static int finish_pack(struct pack_job *job, struct writer *writer, struct value_file_info *info,
		       struct value_file **ret)
{
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r;

	r = writer_finish(writer, &file);
	if (r < 0)
		return writer_sync_failed(writer) ? env_fail(job->env, r, "a sync of a pack") : r;

	info->identity = *store_file_identity(file);
	info->size = store_file_size(file);
	r = value_file_new(file, info, ret);
	if (r < 0)
		store_file_retire(file);
	return r;
}

int pack_write(struct pack_job *job, struct value_file **ret)
{
	CLEANUP(writer_freep) struct writer *writer = NULL;
	struct value_file_info info = { 0 };
	struct file_header header;
	int r;

	assert(job->range_count > 0);

	r = file_header_new(job->env, FILE_PACK, job->number, &header);
	if (r < 0)
		return r;

	r = writer_new(job->env->files, &header, job->limiter, &writer);
	if (r < 0)
		return r;
	if (job->speculative)
		writer_set_class(writer, SPACE_SPECULATIVE);

	r = write_contents(job, writer, &info);
	if (r == 0)
		r = finish_pack(job, writer, &info, ret);

	free(info.members);
	return r;
}
