#include "remote/head.h"

#include "env/explain.h"
#include "format/message.h"

#include <inttypes.h>

#define HEAD_SIZE_MAX ((size_t)1 << 30)
#define ENTRY_SIZE_MIN 26
#define FLAG_CLAIM 1U
#define FLAG_EVICTS 2U
#define FEATURE_ENCRYPTION "encryption"

void head_release(struct head *head)
{
	buffer_release(&head->state);
	buffer_release(&head->slots);
	free(head->files);
	free(head->dead);
	*head = (struct head){ 0 };
}

static int encode_state(struct slice state, const struct lsm_master_key *key, struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer data = { 0 }, stored = { 0 };
	struct edit_field field = { .tag = FIELD_FEATURE };
	struct nonce_source nonces = { 0 };
	int r;

	if (!key) {
		encode_bytes(out, state);
		return 0;
	}

	encode_le64(&data, key->id);
	r = buffer_status(&data) ?: message_append(key, &nonces, slice_of(NULL, 0), state, &data);
	if (r < 0)
		return r;

	field.feature.class = FEATURE_REQUIRED;
	field.feature.name = slice_of_string(FEATURE_ENCRYPTION);
	field.feature.data = buffer_slice(&data);
	edit_field_encode(&field, &stored);
	encode_bytes(out, buffer_slice(&stored));
	return buffer_status(&stored);
}

/* Counts the files, and then the dead. */
static struct object_ref *object_at(const struct head *head, size_t index)
{
	return index < head->file_count ? &head->files[index].object
					: &head->dead[index - head->file_count].object;
}

int head_encode(const struct head *head, const struct lsm_master_key *key, struct buffer *out)
{
	int r;

	envelope_begin(HEAD_MAGIC, out);
	encode_id(out, &head->remote);
	encode_id(out, &head->commit);
	encode_id(out, &head->store);
	encode_varint(out, head->epoch);
	encode_varint(out, head->sequence);
	encode_varint(out, head->time_ns);
	encode_u8(out,
		  (uint8_t)((head->claim ? FLAG_CLAIM : 0) | (head->evicts ? FLAG_EVICTS : 0)));
	encode_varint(out, head->log_end);
	r = encode_state(buffer_slice(&head->state), key, out);
	if (r < 0)
		return r;

	encode_varint(out, head->file_count);
	for (size_t i = 0; i < head->file_count; i++)
		head_file_encode(&head->files[i], out);
	encode_varint(out, head->dead_count);
	for (size_t i = 0; i < head->dead_count; i++) {
		encode_varint(out, head->dead[i].since_s);
		object_ref_encode(&head->dead[i].object, out);
	}
	if (key) {
		encode_bytes(out, buffer_slice(&head->slots));
		encode_le64(out, head->log_link);
		for (size_t i = 0; i < head->file_count + head->dead_count; i++)
			buffer_append(out, slice_of(object_at(head, i)->mac, MAC_SIZE));
		envelope_sign(key, out);
	}
	return envelope_end(out);
}

/* The head's own MAC is last. */
static int decode_encrypted_end(struct decoder *d, struct head *head)
{
	if (buffer_assign(&head->slots, decode_bytes(d)) < 0)
		return -ENOMEM;

	head->log_link = decode_le64(d);
	for (size_t i = 0; i < head->file_count + head->dead_count && d->rest.size > MAC_SIZE; i++)
		slice_copy_to(decode_raw(d, MAC_SIZE), object_at(head, i)->mac);
	return 0;
}

static int decode_lists(struct decoder *d, struct head *head)
{
	size_t count = (size_t)decode_bounded(d, d->rest.size / ENTRY_SIZE_MIN);

	head->files = calloc(count + 1, sizeof(*head->files));
	if (!head->files)
		return -ENOMEM;
	for (; head->file_count < count; head->file_count++) {
		struct head_file *file = &head->files[head->file_count];

		*file = head_file_decode(d);
		if (file->object.epoch > head->epoch ||
		    (file > head->files && head_file_compare(file - 1, file) >= 0))
			return -EUCLEAN;
	}

	count = (size_t)decode_bounded(d, d->rest.size / ENTRY_SIZE_MIN);
	head->dead = calloc(count + 1, sizeof(*head->dead));
	if (!head->dead)
		return -ENOMEM;
	for (; head->dead_count < count; head->dead_count++) {
		struct dead_object *dead = &head->dead[head->dead_count];

		dead->since_s = decode_bounded(d, UINT64_MAX / NS_PER_S);
		dead->object = object_ref_decode(d);
		if (dead->object.epoch > head->epoch)
			return -EUCLEAN;
	}
	if (head->key_id != 0 && decode_encrypted_end(d, head) < 0)
		return -ENOMEM;
	return d->failed ? -EUCLEAN : 0;
}

int head_catalog(const struct head *head, struct catalog **ret, struct lsm_error *error)
{
	CLEANUP(catalog_freep) struct catalog *catalog = calloc(1, sizeof(*catalog));
	int r = catalog ? catalog_apply(catalog, buffer_slice(&head->state), error) : -ENOMEM;

	if (r == 0)
		*ret = TAKE(catalog);
	return r;
}

static int check_files(const struct head *head, const struct catalog *catalog)
{
	uint64_t next_segment = catalog->counters.replay_segment, last_size = 0;
	size_t listed = 0;

	for (const struct head_file *f = head->files; f < head->files + head->file_count; f++) {
		const struct catalog_file *own = catalog_find(catalog, f->kind, f->number);

		if (own && catalog_file_size(own) == f->size &&
		    file_id_equal(&catalog_file_identity(own)->id, &f->object.id))
			listed++;
		else if (!own && f->kind == FILE_SEGMENT && f->number == next_segment++)
			last_size = f->size;
		else
			return -EUCLEAN;
	}
	if (listed != catalog->file_count || head->log_end > MIN(last_size, UINT32_MAX))
		return -EUCLEAN;
	return (last_size > 0) == (head->log_end > 0) ? 0 : -EUCLEAN;
}

/* Sets `key_id`, and gives the message in an encrypted head's stored state. */
static struct slice find_message(struct slice stored, struct head *head)
{
	struct decoder d = { .rest = stored }, data = { 0 };
	struct edit_field field;

	if (edit_field_decode(&d, &field) <= 0)
		return data.rest;

	if (field.tag == FIELD_FEATURE &&
	    slice_equal(field.feature.name, slice_of_string(FEATURE_ENCRYPTION))) {
		data.rest = field.feature.data;
		head->key_id = decode_le64(&data);
	}
	edit_field_release(&field);
	return data.rest;
}

static int decode_state(struct slice envelope, struct slice stored,
			const struct lsm_master_key *key, struct head *head,
			struct lsm_error *error)
{
	struct slice message = find_message(stored, head);
	int r = key_check(key, head->key_id);

	if (r < 0)
		return error_wrong_key(error, r, "the store there", head->key_id);
	if (!key)
		return buffer_assign(&head->state, stored);
	if (!envelope_is_authentic(envelope, key))
		return -EUCLEAN;
	return message_open(key, slice_of(NULL, 0), message, &head->state);
}

static int head_decode(struct slice in, const struct lsm_master_key *key, struct head *ret,
		       struct lsm_error *error)
{
	CLEANUP(catalog_freep) struct catalog *catalog = NULL;
	struct decoder d;
	uint8_t flags;
	int r = envelope_open(in, HEAD_MAGIC, &d);

	if (r == -EPROTONOSUPPORT)
		return error_set(error, r,
				 "its head has format version %" PRIu32
				 "; this release knows version %d",
				 load_le32(in.data + ENVELOPE_MAGIC_SIZE), ENVELOPE_VERSION);
	if (r != 0)
		return r;

	ret->remote = decode_id(&d);
	ret->commit = decode_id(&d);
	ret->store = decode_id(&d);
	ret->epoch = decode_bounded(&d, EPOCH_MAX);
	ret->sequence = decode_bounded(&d, SEQ_MAX);
	ret->time_ns = decode_varint(&d);
	flags = decode_u8(&d);
	ret->claim = flags & FLAG_CLAIM;
	ret->evicts = flags & FLAG_EVICTS;
	ret->log_end = decode_varint(&d);
	r = decode_state(in, decode_bytes(&d), key, ret, error);
	if (r == -ENOKEY)
		return decode_lists(&d, ret) ?: r;

	/* The state comes first: a feature in it may be why the rest makes no sense. */
	if (r == 0)
		r = head_catalog(ret, &catalog, error);
	if (r == 0)
		r = flags & ~(FLAG_CLAIM | FLAG_EVICTS) ? -EUCLEAN : decode_lists(&d, ret);
	return r ?: check_files(ret, catalog);
}

static int get_head(struct lsm_objects *objects, struct lsm_bucket_head *ret,
		    struct lsm_object_tag *tag, struct lsm_error *error)
{
	struct lsm_object_get get = { .name = HEAD_NAME, .size_max = HEAD_SIZE_MAX };
	int r = objects->ops->get(objects, &get, error);

	if (r == -ENOENT)
		error_set(error, r, "%s: no store has been pushed there", objects->url);
	if (r != 0)
		return r;

	if (tag)
		*tag = get.tag;
	*ret = (struct lsm_bucket_head){ get.data, get.size };
	return 0;
}

int head_fetch_once(struct lsm_objects *objects, const struct lsm_master_key *key,
		    struct lsm_bucket_head *bytes, struct head *ret, struct lsm_object_tag *tag,
		    struct lsm_error *error)
{
	struct lsm_error cause = { "" };
	int r = bytes->size > 0 ? 0 : get_head(objects, bytes, tag, error);

	if (r != 0)
		return r;

	r = head_decode(slice_of(bytes->data, bytes->size), key, ret, &cause);
	if (r == -EUCLEAN)
		return error_set(error, r,
				 "%s: the object \"" HEAD_NAME
				 "\" is damaged, or is not a store's; "
				 "a push with takeover replaces it",
				 objects->url);
	return error_explain(error, r, objects->url, NULL, &cause);
}

int head_fetch(struct lsm_objects *objects, const struct lsm_master_key *key, struct head *ret,
	       struct lsm_object_tag *tag, struct lsm_error *error)
{
	struct lsm_bucket_head bytes = { 0 };
	int r = head_fetch_once(objects, key, &bytes, ret, tag, error);

	free(bytes.data);
	return r;
}

int head_check_writing(const struct lsm_objects *objects, const struct head *head,
		       struct lsm_error *error)
{
	CLEANUP(catalog_freep) struct catalog *catalog = NULL;
	struct lsm_error cause = { "" };
	int r = head_catalog(head, &catalog, &cause);

	if (r == 0)
		r = features_check_writing(&catalog->features, &cause);
	return error_explain(error, r, objects->url, NULL, &cause);
}

const struct head_file *head_find(const struct head *head, enum file_kind kind, uint64_t number)
{
	struct head_file wanted = { .kind = kind, .number = number };

	if (head->file_count == 0)
		return NULL;
	return bsearch(&wanted, head->files, head->file_count, sizeof(wanted), head_file_compare);
}

void head_describe(const struct head *head, struct lsm_transfer_result *result)
{
	result->sequence = head->sequence;
	result->time_ns = head->time_ns;
	result->files = head->file_count;
	result->bytes = 0;
	for (size_t i = 0; i < head->file_count; i++)
		result->bytes += head->files[i].size;
}
