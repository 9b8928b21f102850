#include "remote/stub.h"

#include "env/suffixed.h"
#include "env/whole_file.h"

#include <stdio.h>

struct stub_name stub_name_of(enum file_kind kind, uint64_t number)
{
	struct stub_name name;

	snprintf(name.text, sizeof(name.text), "%s" STUB_SUFFIX, file_name_of(kind, number).text);
	return name;
}

bool stub_name_parse(const char *name, enum file_kind *kind, uint64_t *number)
{
	return suffixed_name_parse(name, STUB_SUFFIX, kind, number) &&
	       (*kind == FILE_SEGMENT || *kind == FILE_PACK);
}

static int stub_encode(const struct stub *stub, struct buffer *out)
{
	envelope_begin(STUB_MAGIC, out);
	encode_id(out, &stub->remote);
	head_file_encode(&stub->file, out);
	encode_bytes(out, stub->front);
	encode_bytes(out, stub->back);
	return envelope_end(out);
}

int stub_decode(struct slice in, struct stub *ret)
{
	struct decoder d;
	struct stub stub;
	int r = envelope_open(in, STUB_MAGIC, &d);

	if (r != 0)
		return r;

	stub.remote = decode_id(&d);
	stub.file = head_file_decode(&d);
	stub.front = decode_bytes(&d);
	stub.back = decode_bytes(&d);
	if (d.failed || stub.file.kind == FILE_TABLE ||
	    stub.front.size + stub.back.size > stub.file.size)
		return -EUCLEAN;

	*ret = stub;
	return 0;
}

int stub_read(struct lsm_storage *storage, enum file_kind kind, uint64_t number,
	      struct buffer *bytes, struct stub *ret)
{
	struct stub stub;
	int r = whole_file_read(storage, stub_name_of(kind, number).text, STUB_SIZE_MAX, bytes);

	if (r == 0)
		r = stub_decode(buffer_slice(bytes), &stub);
	if (r != 0)
		return r;
	if (stub.file.kind != kind || stub.file.number != number)
		return -EUCLEAN;

	*ret = stub;
	return 0;
}

int stub_make(struct lsm_objects *objects, const struct head *head,
	      const struct value_file_info *info, struct buffer *out, struct lsm_error *error)
{
	const struct head_file *file = head_find(head, info->identity.kind, info->identity.number);
	CLEANUP(freep) uint8_t *back = NULL;
	uint8_t front[FILE_HEADER_SIZE];
	struct file_header header;
	struct object_name name;
	size_t back_size = 0;
	int r;

	if (!file)
		return -EINVAL;
	if (file->kind == FILE_PACK && info->payload < file->size - FILE_HEADER_SIZE)
		back_size = (size_t)(file->size - FILE_HEADER_SIZE - info->payload);
	back = malloc(back_size + 1);
	if (!back)
		return -ENOMEM;

	name = object_name_of(&file->object);
	r = objects->ops->read(objects, name.text, 0, front, sizeof(front), error);
	if (r == 0 && (file_header_decode(slice_of(front, sizeof(front)), &header) != 0 ||
		       !file_id_equal(&header.id, &info->identity.id)))
		r = -EUCLEAN;
	if (r == 0 && back_size > 0)
		r = objects->ops->read(objects, name.text, file->size - back_size, back, back_size,
				       error);
	if (r != 0)
		return head_explain_object(objects, file, r, error);

	return stub_encode(&(struct stub){ head->remote, *file, slice_of(front, sizeof(front)),
					   slice_of(back, back_size) },
			   out);
}
