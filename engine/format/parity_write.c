#include "format/parity.h"

#include "base/give_back.h"
#include "format/new_file.h"

#include <assert.h>

void sector_sums_release(struct sector_sums *sums)
{
	buffer_release(&sums->sums);
	buffer_release(&sums->partial);
}

static void end_partial(struct sector_sums *sums)
{
	encode_le64(&sums->sums, seal_whole(buffer_slice(&sums->partial)));
	sums->partial.size = 0;
}

void sector_sums_add(struct sector_sums *sums, struct slice bytes)
{
	for (size_t done = 0, size; done < bytes.size; done += size) {
		size = MIN(bytes.size - done, SECTOR_SIZE - sums->partial.size);
		if (size == SECTOR_SIZE) {
			encode_le64(&sums->sums, seal_whole(slice_of(bytes.data + done, size)));
			continue;
		}
		buffer_append(&sums->partial, slice_of(bytes.data + done, size));
		if (sums->partial.size == SECTOR_SIZE)
			end_partial(sums);
	}
}

static int finish_sums(struct sector_sums *sums)
{
	if (sums->partial.size > 0)
		end_partial(sums);
	return buffer_status(&sums->partial) ?: buffer_status(&sums->sums);
}

/* Appends what is stored for the group. `data` has room for its padded bytes. */
static int encode_group(const struct parity_job *job, const struct parity_group *group,
			uint8_t *data, struct buffer *out)
{
	const uint8_t *known = job->sums->sums.data + group->offset / SECTOR_SIZE * CHECKSUM_SIZE;
	uint8_t *sums = buffer_extend(out, group_stored_size(group)), *parity;
	struct seal_place place = { file_id_salt(&store_file_identity(job->file)->id),
				    group->position };
	int r = sums ? file_read(job->handle, group->offset, data, group->size) : -ENOMEM;

	if (r != 0)
		return r;

	for (size_t i = 0; i < group->sectors; i++)
		if (seal_whole(group_sector(group, data, (unsigned)i)) !=
		    load_le64(known + i * CHECKSUM_SIZE))
			return -EUCLEAN;

	parity = sums + group_sums_size(group);
	memset(data + group->size, 0, group_padded_size(group) - group->size);
	parity_encode(group, data, parity);

	memcpy(sums, known, (size_t)group->sectors * CHECKSUM_SIZE);
	for (size_t i = 0; i < group_parity_sectors(group); i++)
		store_le64(
			sums + (group->sectors + i) * CHECKSUM_SIZE,
			seal_whole(slice_of(parity + i * group->sector_size, group->sector_size)));
	if (group->mac_size > 0)
		parity_mac(job->file, parity_shape_for(job->file, job->percent), group, sums,
			   sums + group_mac_offset(group));
	seal_in_place(sums, group_sums_size(group), place);
	return 0;
}

static int write_groups(const struct parity_job *job, struct parity_shape shape,
			struct new_file *file)
{
	CLEANUP(buffer_release) struct buffer out = { 0 };
	struct parity_group first = parity_group_of(shape, 0);
	struct parity_group last = parity_group_of(shape, parity_group_count(shape) - 1);
	uint8_t *data = malloc(MAX(group_padded_size(&first), group_padded_size(&last)));
	uint8_t header[PARITY_HEADER_SIZE];
	int r = data ? 0 : -ENOMEM;

	parity_header_encode(&store_file_identity(job->file)->id, shape, header);
	buffer_append(&out, slice_of(header, sizeof(header)));
	for (uint64_t i = 0; i < parity_group_count(shape) && r == 0; i++) {
		struct parity_group group = parity_group_of(shape, i);

		r = encode_group(job, &group, data, &out)
			    ?: new_file_append(file, buffer_slice(&out));
		buffer_clear(&out);
	}
	give_back(data);
	return r;
}

static int write_parity(const struct parity_job *job, struct parity_shape shape)
{
	CLEANUP(new_file_release) struct new_file file = { 0 };
	const struct file_identity *identity = store_file_identity(job->file);
	struct file_name name = parity_name_of(identity->kind, identity->number);
	int r = job->durable ? 0 : store_file_remove_parity(job->file);

	if (r == 0)
		r = new_file_create(&file, store_file_set(job->file),
				    job->durable ? healing_name_next(store_health_of(job->file))
						 : name);
	if (r == 0)
		r = write_groups(job, shape, &file);
	if (r == 0 && job->durable)
		r = new_file_rename(&file, name);
	else if (r == 0)
		new_file_keep(&file);
	if (r != 0)
		return r;

	store_file_count_parity(job->file, file.size);
	return 0;
}

int parity_write(const struct parity_job *job)
{
	struct parity_shape shape = parity_shape_for(job->file, job->percent);
	struct file_health *health = store_file_health(job->file);
	int r = finish_sums(job->sums);

	if (r < 0)
		return r;
	assert(job->sums->sums.size ==
	       (shape.file_size + SECTOR_SIZE - 1) / SECTOR_SIZE * CHECKSUM_SIZE);

	r = write_parity(job, shape);
	if (r < 0)
		return r;

	health->parity_percent = job->percent;
	health->parity = PARITY_SOUND;
	return 0;
}
