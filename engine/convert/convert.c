#include "convert/convert.h"

#include "db/listing.h"
#include "env/explain.h"
#include "lsm_convert.h"
#include "remote/remote.h"

/* The stage is written and read in order, apart from the lookups of step 3. */
#define STAGE_CACHE_MAX (32 * MIB)

/* What the new manifest is made from, once the stage is gone. */
struct inventory {
	struct buffer state;
	struct listed_file *values; /* the segments and packs that stay */
	size_t value_count;
	uint64_t first_table, replay_segment;
};

static void conversion_release(struct conversion *c)
{
	db_freep(&c->stage);
	merge_job_release(&c->tables);
	pin_release(&c->pin);
	destination_release(&c->destination);
}

static void inventory_release(struct inventory *inventory)
{
	buffer_release(&inventory->state);
	free(inventory->values);
}

static int check_source(struct conversion *c, struct lsm_error *error)
{
	const struct lsm_options *options = &db_env(c->source)->options;
	const struct version *version;
	bool has_lost;
	int r;

	if (!options->read_only || options->unlocked || options->salvage)
		return error_set(error, -EINVAL,
				 "the source must be open read-only, locked and without salvage");

	r = features_check_writing(version_set_features(db_versions(c->source)), error)
		    ?: db_pin(c->source, &c->pin);
	if (r != 0)
		return r;

	version = c->pin.read_state->version;
	has_lost = version->losses.count > 0;
	for (size_t i = 0; i < version->table_count; i++)
		has_lost |= version->tables[i].handle->flags & TABLE_HAS_LOST;
	if (has_lost)
		return error_set(error, -EUCLEAN,
				 "the source has lost keys on record, which a copy would hide; run "
				 "lsmfsck -y, delete the snapshots of which it says that keys "
				 "cannot be read, and run lsmctl compact");
	return 0;
}

/* The keys are gone through three times and the values twice. */
static uint64_t estimate_work(const struct conversion *c)
{
	struct lsm_stats stats;

	lsm_stats(c->source, &stats);
	return 3 * (stats.table_raw_bytes + stats.memtable_bytes) + 2 * stats.value_bytes;
}

/* For a store in the destination's directory, with sizes like the source's. */
static struct lsm_options options_there(const struct conversion *c)
{
	const struct env *env = c->destination.env;
	struct lsm_options options;

	lsm_options_init(&options);
	options.storage = env->storage;
	options.key = env->options.key;
	options.environment = env->options.environment;
	options.cache_size = MIN(env->options.cache_size, STAGE_CACHE_MAX);
	options.memtable_size = env->options.memtable_size;
	options.segment_size = env->options.segment_size;
	options.table_size = env->options.table_size;
	options.manual = options.drop_behind = true;
	return options;
}

static int open_there(const struct lsm_options *options, struct lsm **ret, struct lsm_error *error)
{
	return remote_prepare_store(NULL, options, true, ret, error)
		       ?: db_recover(*ret, options, error);
}

static int open_stage(struct conversion *c, struct lsm_error *error)
{
	static const struct lsm_tree_options trees[] = {
		[STAGE_SPANS] = { .name = "spans", .inline_threshold = LSM_INLINE_MAX },
		[STAGE_PIECES] = { .name = "pieces" },
	};
	struct lsm_options options = options_there(c);

	options.parity = LSM_PARITY_NONE; /* its tables are scratch */
	options.create = true;
	options.trees = trees;
	options.tree_count = ARRAY_SIZE(trees);
	options.inline_threshold = 0;
	options.codec = LSM_CODEC_NONE;
	options.bloom_bits = 0;
	return open_there(&options, &c->stage, error) ?: db_start(c->stage);
}

static int list_values(struct conversion *c, struct inventory *inventory)
{
	CLEANUP(pin_release) struct pin pin = { 0 };
	int r = db_pin(c->stage, &pin);

	if (r < 0)
		return r;

	inventory->values = calloc(pin.committed_count + 1, sizeof(*inventory->values));
	if (!inventory->values)
		return -ENOMEM;

	for (size_t i = 0; i < pin.committed_count; i++) {
		const struct file_identity *file = &pin.values[i]->info.identity;

		inventory->values[inventory->value_count++] =
			(struct listed_file){ file->kind, .number = file->number };
		encode_values_field(pin.values[i], &inventory->state);
	}
	inventory->first_table = atomic_load(&db_env(c->stage)->next_file);
	inventory->replay_segment = pin.counters.replay_segment;
	return 0;
}

static int remove_stage(struct conversion *c, const struct inventory *inventory)
{
	CLEANUP(listing_release) struct listing listing = { 0 };
	struct lsm_storage *storage = c->destination.env->storage;
	int r = db_finish_writing(c->stage);

	db_free(TAKE(c->stage));
	if (r == 0)
		r = listing_read(storage, &listing);
	if (r < 0)
		return r;

	for (size_t i = 0; i < inventory->value_count; i++) {
		const struct listed_file *kept = listing_find(&listing, inventory->values[i].kind,
							      inventory->values[i].number);

		if (kept)
			listing.files[kept - listing.files].keep = true;
	}
	for (size_t i = 0; i < listing.count && r == 0; i++) {
		const struct listed_file *file = &listing.files[i];

		if (!file->keep &&
		    (file->kind != FILE_TABLE || file->number < inventory->first_table))
			r = storage_remove(storage, file_name_of(file->kind, file->number).text);
	}
	for (uint64_t i = 0; i < MANIFEST_COPIES && r == 0; i++)
		r = storage_remove(storage, file_name_of(FILE_MANIFEST, i).text);
	return r;
}

static int end_state(const struct conversion *c, struct inventory *inventory)
{
	struct buffer *state = &inventory->state;
	struct counters counters = {
		.replay_segment = inventory->replay_segment,
		.last_seq = c->pin.stamp.seq,
		.next_file = atomic_load(&c->destination.env->next_file),
		.next_snapshot = c->pin.counters.next_snapshot,
		.replay_link = first_replay_link(c->destination.env),
	};

	edit_field_encode(&(struct edit_field){ .tag = FIELD_COUNTERS, .counters = counters },
			  state);
	for (size_t i = 0; i < c->tables.output_count; i++)
		encode_table_field(&c->tables.outputs[i], state);
	for (size_t i = 0; i < c->pin.snapshot_count; i++)
		edit_field_encode(&(struct edit_field){ .tag = FIELD_SNAPSHOT,
							.snapshot = c->pin.snapshots[i] },
				  state);
	return buffer_status(state);
}

static int fill(struct conversion *c, struct lsm_error *error)
{
	CLEANUP(inventory_release) struct inventory inventory = { 0 };
	int r;

	encode_note_field(db_env(c->source), "converted", &inventory.state);
	pin_encode_preamble(&c->pin, &inventory.state);
	r = open_stage(c, error) ?: copy_values(c) ?: list_values(c, &inventory);
	if (r < 0)
		return r;

	atomic_store(&c->destination.env->next_file, inventory.first_table);
	r = copy_keys(c, inventory.replay_segment) ?: remove_stage(c, &inventory);
	if (r == 0)
		r = end_state(c, &inventory);
	return r ?: destination_write_manifest(&c->destination, buffer_slice(&inventory.state));
}

static int check_copy(struct conversion *c)
{
	CLEANUP(db_freep) struct lsm *copy = NULL;
	struct lsm_options options = options_there(c);
	int r;

	options.read_only = true;
	r = open_there(&options, &copy, NULL) ?: compare_copy(c, copy);
	c->checking = r < 0;
	return r;
}

static int explain(const struct conversion *c, int r, struct lsm_error *error)
{
	if (r == -EIO)
		return error_set(error, r,
				 "one of the two disks gave an I/O error; lsmfsck tells whether it "
				 "is the source's");
	if (c->checking && error_is_damage(r))
		return error_set(
			error, -EIO,
			"the copy did not read back as it was written; check the disk that "
			"it was to go on");
	if (error_is_damage(r))
		return error_set(error, -EUCLEAN,
				 "the source is damaged; run lsmfsck -y on it first");
	if (r == -ENOSPC)
		return error_set(error, r,
				 "there is no room for the copy, which needs about as much as the "
				 "source; free some, or choose another disk");
	return r;
}

static int convert(struct lsm *source, const char *path, const struct lsm_convert_options *options,
		   struct lsm_error *error)
{
	CLEANUP(conversion_release)
	struct conversion c = {
		.source = source,
		.progress = { .report = options->progress, .context = options->progress_context },
	};
	int r = check_source(&c, error);

	if (r == 0)
		r = destination_claim(&c.destination, db_env(source), path, options->storage,
				      error);
	if (r != 0)
		return r;

	c.destination.env->options.key = options->key;
	file_set_use_key(c.destination.env->files, options->key);
	c.progress.total_bytes = estimate_work(&c);
	r = fill(&c, error) ?: check_copy(&c) ?: conversion_advance(&c, UINT64_MAX);
	return explain(&c, r ?: destination_publish(&c.destination), error);
}

int lsm_convert(struct lsm *source, const char *path, const struct lsm_convert_options *options,
		struct lsm_error *error)
{
	static const struct lsm_convert_options defaults;
	struct lsm_error cause = { "" };
	int r;

	options = options ?: &defaults;
	if (!path && !options->storage)
		return error_set(error, -EINVAL, "no path was given for the new store");
	if (CHECK_RESERVED(options, error) < 0)
		return -EINVAL;

	r = convert(source, path, options, &cause);
	return error_explain(error, r, path, "make the copy", &cause);
}
