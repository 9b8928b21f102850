#include "remote/head_file.h"

#include "env/env.h"
#include "format/message.h"
#include "format/unseal.h"

#include <inttypes.h>
#include <stdio.h>

void object_ref_seal(struct object_ref *object, const struct lsm_master_key *key,
		     struct slice bytes)
{
	object->hash = seal_whole(bytes);
	if (key)
		message_mac(key, MAC_OBJECT, (struct seal_place){ 0 }, bytes, object->mac);
}

bool object_is_authentic(const struct object_ref *object, const struct lsm_master_key *key,
			 struct slice bytes)
{
	return !key || message_mac_holds(key, MAC_OBJECT, (struct seal_place){ 0 }, bytes,
					 slice_of(object->mac, MAC_SIZE));
}

struct object_name object_name_of(const struct object_ref *object)
{
	struct object_name name;

	snprintf(name.text, sizeof(name.text),
		 OBJECT_PREFIX "%016" PRIx64 "-%016" PRIx64 "%016" PRIx64 "-%016" PRIx64,
		 object->epoch, load_be64(object->id.bytes), load_be64(object->id.bytes + 8),
		 object->hash);
	return name;
}

static uint64_t parse_word(const char *digits)
{
	char word[17] = { 0 };

	memcpy(word, digits, 16);
	return strtoull(word, NULL, 16);
}

bool object_name_parse(const char *name, struct object_ref *ret)
{
	struct object_ref object = { 0 };
	const char *digits;

	if (strlen(name) != strlen(object_name_of(&object).text))
		return false;

	digits = name + strlen(OBJECT_PREFIX);
	object.epoch = parse_word(digits);
	store_be64(object.id.bytes, parse_word(digits + 17));
	store_be64(object.id.bytes + 8, parse_word(digits + 33));
	object.hash = parse_word(digits + 50);
	if (object.epoch >= EPOCH_MAX || strcmp(name, object_name_of(&object).text) != 0)
		return false;

	*ret = object;
	return true;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int object_ref_compare(const void *a, const void *b)
{
	const struct object_ref *x = a, *y = b;
	int order = compare_numbers(x->epoch, y->epoch);

	if (order == 0)
		order = memcmp(x->id.bytes, y->id.bytes, sizeof(x->id.bytes));
	return order ?: compare_numbers(x->hash, y->hash);
}

void object_ref_encode(const struct object_ref *object, struct buffer *out)
{
	encode_varint(out, object->epoch);
	encode_id(out, &object->id);
	encode_le64(out, object->hash);
}

struct object_ref object_ref_decode(struct decoder *d)
{
	struct object_ref object = { 0 };

	object.epoch = decode_bounded(d, EPOCH_MAX);
	object.id = decode_id(d);
	object.hash = decode_le64(d);
	return object;
}

int head_file_compare(const void *a, const void *b)
{
	const struct head_file *x = a, *y = b;

	return compare_numbers(x->kind, y->kind) ?: compare_numbers(x->number, y->number);
}

void head_file_encode(const struct head_file *file, struct buffer *out)
{
	encode_varint(out, file->kind);
	encode_varint(out, file->number);
	encode_varint(out, file->size);
	object_ref_encode(&file->object, out);
}

struct head_file head_file_decode(struct decoder *d)
{
	struct head_file file;

	file.kind = (enum file_kind)decode_bounded(d, FILE_PACK);
	file.number = decode_bounded(d, file.kind == FILE_SEGMENT ? UINT32_MAX - 2 : INT64_MAX / 2);
	file.size = decode_bounded(d, UINT64_C(1) << 40);
	file.object = object_ref_decode(d);
	if (file.size < FILE_HEADER_SIZE)
		decoder_fail(d);
	return file;
}

bool head_file_is_swapped(const struct head_file *file, struct slice front)
{
	struct file_header header;

	return file_header_decode(front, &header) == 0 &&
	       !file_id_equal(&header.id, &file->object.id);
}

bool head_file_is_whole(const struct head_file *file, struct slice bytes)
{
	return bytes.size == file->size && seal_whole_holds(bytes, file->object.hash) &&
	       !head_file_is_swapped(file, bytes);
}

int head_file_download(struct lsm_objects *objects, const struct head_file *file,
		       struct buffer *ret, struct lsm_error *error)
{
	struct object_name name = object_name_of(&file->object);
	struct lsm_object_get get = { .name = name.text, .size_max = (size_t)file->size };
	int r = objects->ops->get(objects, &get, error);

	if (r == 0)
		*ret = (struct buffer){ .data = get.data, .size = get.size, .capacity = get.size };
	if (r == -EFBIG || (r == 0 && !head_file_is_whole(file, buffer_slice(ret))))
		r = -EUCLEAN;
	return head_explain_object(objects, file, r, error);
}

int head_explain_object(const struct lsm_objects *objects, const struct head_file *file, int r,
			struct lsm_error *error)
{
	if (r != -ENOENT && r != -EUCLEAN)
		return r;
	return error_set(
		error, r == -ENOENT ? -ESTALE : r, "%s: the object %s, which holds %s, is %s",
		objects->url, object_name_of(&file->object).text,
		file_name_of(file->kind, file->number).text, r == -ENOENT ? "missing" : "damaged");
}
