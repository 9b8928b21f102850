#include "backup/push/capture.h"

void capture_release(struct capture *capture)
{
	read_state_unrefp(&capture->read_state);
	for (size_t i = 0; i < capture->count; i++) {
		value_file_freep(&capture->files[i].values);
		store_file_unref(capture->files[i].file);
	}
	free(capture->files);
	buffer_release(&capture->state);
	buffer_release(&capture->slots);
	*capture = (struct capture){ 0 };
}

static int add_file(struct capture *capture, struct store_file *file,
		    const struct value_file_info *info)
{
	const struct file_identity *identity = store_file_identity(file);
	struct captured_file added = {
		.entry = { { .id = identity->id },
			   identity->kind,
			   identity->number,
			   store_file_size(file) },
	};
	int r = ARRAY_RESERVE(capture->files, capture->capacity, capture->count + 1);

	if (r == 0 && info)
		r = value_file_new(file, info, &added.values);
	if (r != 0)
		return r;

	added.file = store_file_ref(file);
	capture->files[capture->count++] = added;
	return 0;
}

static int add_files(struct capture *capture, const struct pin *pin)
{
	const struct version *version = pin->read_state->version;
	uint64_t next_segment = pin->counters.replay_segment;
	int r = 0;

	for (size_t i = 0; i < version->table_count && r == 0; i++)
		r = add_file(capture, version->tables[i].handle->file, NULL);
	for (size_t i = 0; i < pin->committed_count && r == 0; i++)
		r = add_file(capture, pin->values[i]->file, &pin->values[i]->info);

	for (size_t i = pin->committed_count;
	     i < pin->value_count && r == 0 && next_segment < pin->sealed_end; i++)
		r = pin->values[i]->info.identity.number == next_segment++
			    ? add_file(capture, pin->values[i]->file, NULL)
			    : -EUCLEAN;
	return r == 0 && next_segment < pin->sealed_end ? -EUCLEAN : r;
}

/* After the stamp is taken, so that a change in between is pushed again rather than never. */
static int add_slots(struct capture *capture, struct keyring *keyring)
{
	struct slot_list list = { 0 };

	if (keyring)
		list = keyring_list(keyring);
	return list.generation > 0 ? slot_list_encode(&list, &capture->slots) : 0;
}

int capture_take(struct lsm *db, struct capture *ret)
{
	CLEANUP(pin_release) struct pin pin = { 0 };
	/* A store that has failed could not seal its log for the pin. */
	int r = db_pin(db, &pin) ?: env_writable(db_env(db));

	if (r < 0)
		return r;

	ret->stamp = pin.stamp;
	ret->read_state = read_state_ref(pin.read_state);
	ret->log_end = pin.sealed_size;
	ret->log_link = pin.sealed_link;

	/* This flag changes at a reopen, which alone must not call for a new head. */
	pin.counters.settled = false;
	r = pin_encode(&pin, &ret->state) ?: add_slots(ret, db_keyring(db)) ?: add_files(ret, &pin);
	if (r == 0 && ret->count > 0)
		qsort(ret->files, ret->count, sizeof(*ret->files), head_file_compare);
	return r;
}
