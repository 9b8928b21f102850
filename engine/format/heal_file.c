/* Examines whole files, and replaces damaged ones. */
#include "format/heal.h"

#include "format/header.h"
#include "format/new_file.h"
#include "format/parity.h"

static struct file_name name_of(const struct store_file *file)
{
	const struct file_identity *identity = store_file_identity(file);

	return file_name_of(identity->kind, identity->number);
}

bool heal_is_evicted(const struct store_file *file)
{
	const struct remote_hooks *remote = &store_health_of(file)->env->remote;

	return remote->is_evicted && remote->is_evicted(remote->context, store_file_identity(file));
}

/* A file and its parity. It is read by its name, since a cached descriptor may be outdated. */
struct patient {
	struct store_file *file;
	struct file *named; /* NULL if that cannot be opened */
	struct parity_reader reader;
	bool checked; /* parity has judged every sector */
};

static void patient_release(struct patient *patient)
{
	parity_close(&patient->reader);
	file_closep(&patient->named);
}

/* As parity_open(). */
static int patient_open(struct patient *patient)
{
	int r = storage_open(store_file_storage(patient->file), name_of(patient->file).text,
			     OPEN_READ, &patient->named);

	if (r < 0 && r != -ENOENT && !heal_may_help(r))
		return r;

	patient->reader.handle = patient->named;
	return parity_open(&patient->reader, patient->file);
}

/* 1 if all of the group's bytes are proved, else 0. */
static int load_whole(struct parity_reader *reader, uint64_t index)
{
	int r = parity_load(reader, index);

	if (r < 0)
		return r;

	parity_ask_source(reader, 0, reader->shape.file_size);
	return parity_group_is_whole(reader);
}

/* A sound file of another history may be the only copy of something, so it is not written over. */
static bool is_another_file(const struct patient *patient)
{
	struct file_header header;
	int r = patient->named ? file_header_read(patient->named, NULL, &header) : -ENOENT;

	return (r == 0 || error_is_refusal(r)) &&
	       !file_id_equal(&header.id, &store_file_identity(patient->file)->id);
}

static int examine_groups(struct patient *patient, struct heal_report *report)
{
	struct parity_reader *reader = &patient->reader;
	bool whole = true;

	patient->checked = true;
	for (uint64_t i = 0; i < parity_group_count(reader->shape); i++) {
		int r = load_whole(reader, i);

		if (r < 0)
			return r;
		whole &= r > 0;
		patient->checked &= reader->has_sums;
	}
	report->has_parity = true;
	report->damaged = reader->bad_sectors > 0 || !patient->named;
	report->offset = reader->first_bad_offset;
	report->healable = report->damaged && whole && !is_another_file(patient);
	report->used_source = reader->used_source;
	return 0;
}

/* For a file that parity cannot judge. */
static int examine_by_source(struct patient *patient, struct heal_report *report)
{
	const struct heal_source *source = &store_health_of(patient->file)->source;
	int r = !patient->named || store_file_health(patient->file)->needed_source;

	if (r == 0 && source->differs)
		r = source->differs(source->context, patient->file);
	report->damaged = r > 0 || heal_may_help(r);
	return r > 0 || r == -ENOENT || heal_may_help(r) ? 0 : r;
}

static int examine(struct patient *patient, struct heal_report *report)
{
	struct file_health *health = store_file_health(patient->file);
	struct store_health *store = store_health_of(patient->file);
	int r;

	*report = (struct heal_report){ 0 };
	patient->checked = !store->env || heal_is_evicted(patient->file);
	if (patient->checked)
		return 0;

	r = patient_open(patient);
	if (r > 0)
		r = examine_groups(patient, report);
	if (r == 0 && !patient->checked && !report->damaged)
		r = examine_by_source(patient, report);
	if (r < 0)
		return r;

	report->parity_damaged = patient->reader.parity_damaged;
	if (report->parity_damaged || (!report->has_parity && health->parity_size > 0)) {
		health->parity = PARITY_DAMAGED;
		store->work_due = true;
	}
	if (report->damaged)
		heal_suspect(patient->file);
	return 0;
}

int heal_examine(struct store_file *file, struct heal_report *ret)
{
	CLEANUP(patient_release) struct patient patient = { .file = file };

	return examine(&patient, ret);
}

static void clear_suspicion(struct store_file *file)
{
	struct file_health *health = store_file_health(file);

	health->suspect = health->needed_source = health->beyond_healing = false;
}

static int begin_copy(struct store_file *file, struct new_file *copy)
{
	struct store_health *store = store_health_of(file);

	return env_writable(store->env)
		       ?: new_file_create(copy, store_file_set(file), healing_name_next(store));
}

/* 1, or 0 if the file was evicted meanwhile. */
static int rename_copy(struct store_file *file, struct new_file *copy)
{
	struct store_health *store = store_health_of(file);

	WITH_MUTEX(&store->mutex);
	if (heal_is_evicted(file))
		return 0;
	return env_writable(store->env) ?: new_file_rename(copy, name_of(file)) ?: 1;
}

static int finish_copy(struct store_file *file, struct new_file *copy, const char *how)
{
	struct store_health *store = store_health_of(file);
	int r = rename_copy(file, copy);

	if (r <= 0)
		return r;

	store_file_reopen(file);
	clear_suspicion(file);
	if (store_file_health(file)->parity == PARITY_REFUSED)
		store_file_health(file)->parity = PARITY_DAMAGED;
	store->work_due = true;
	store->healed_files++;
	env_warn(store->env, "%s was damaged, and has been replaced by a copy healed %s",
		 name_of(file).text, how);
	return env_sync_directory(store->env);
}

int heal_replace(struct store_file *file, struct slice bytes)
{
	CLEANUP(new_file_release) struct new_file copy = { 0 };
	int r;

	if (bytes.size != store_file_size(file))
		return -EINVAL;

	r = begin_copy(file, &copy) ?: new_file_append(&copy, bytes);
	return r ?: finish_copy(file, &copy, "from the backup");
}

static int replace_by_parity(struct patient *patient)
{
	CLEANUP(new_file_release) struct new_file copy = { 0 };
	struct parity_reader *reader = &patient->reader;
	int r = begin_copy(patient->file, &copy);

	for (uint64_t i = 0; i < parity_group_count(reader->shape) && r == 0; i++) {
		r = load_whole(reader, i) ?: -EUCLEAN;
		if (r > 0)
			r = new_file_append(&copy, slice_of(reader->data.data, reader->group.size));
	}
	return r
		       ?: finish_copy(patient->file, &copy,
				      reader->used_source ? "by parity and from the backup"
							  : "by parity");
}

/* 1, or 0 if the source has no sound copy. */
static int replace_from_source(struct patient *patient)
{
	const struct heal_source *source = &store_health_of(patient->file)->source;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r;

	if (!source->read_whole || is_another_file(patient))
		return 0;

	r = source->read_whole(source->context, patient->file, &bytes);
	if (r < 0)
		return r == -ENOENT || heal_may_help(r) ? 0 : r;
	return heal_replace(patient->file, buffer_slice(&bytes)) ?: 1;
}

int heal_file(struct store_file *file, struct heal_report *ret)
{
	CLEANUP(patient_release) struct patient patient = { .file = file };
	struct file_health *health = store_file_health(file);
	int r = examine(&patient, ret);

	if (r < 0 || !health->suspect)
		return r;

	if (ret->healable)
		r = replace_by_parity(&patient) ?: 1;
	else if (ret->damaged || !patient.checked)
		r = replace_from_source(&patient);

	if (r > 0) {
		ret->used_source |= !ret->healable;
		ret->damaged = ret->healable = ret->replaced = true;
	} else if (r == 0 && ret->damaged) {
		health->beyond_healing = true;
	} else if (r == 0) {
		clear_suspicion(file);
	}
	return MIN(r, 0);
}
