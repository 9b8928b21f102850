#include "version/load.h"

#include "env/env.h"
#include "log/record.h"

#include <inttypes.h>

struct source {
	struct lsm_storage *storage;
	const struct lsm_master_key *key;
	bool sync_first;
	bool lacks_key;
};

/* What the edits of one copy add up to: with the key a catalog, and without it an outline. */
struct contents {
	struct catalog catalog;
	struct outline outline;
};

/* Applies edits up to the first that is not valid. */
static int read_edits(struct record_reader *reader, struct manifest_copy *copy,
		      struct contents *contents, struct lsm_error *error)
{
	struct record record;
	int r;

	copy->valid_size = FILE_HEADER_SIZE;
	while ((r = record_read(reader, copy->valid_size, &record)) > 0) {
		if (record.type == RECORD_SYNC_MARKER) {
			copy->synced_edits = MAX(copy->synced_edits, record.seq);
		} else {
			if (record.type != RECORD_EDIT || record.seq == 0 ||
			    (copy->edits > 0 && record.seq != copy->edits + 1))
				r = -EUCLEAN;
			else if (reader->lacks_key)
				r = outline_apply(&contents->outline, record.body);
			else
				r = catalog_apply(&contents->catalog, record.body, error);
			if (r < 0) {
				/* An intact edit is no torn tail: the copy is unusable. */
				copy->synced_edits = MAX(copy->synced_edits, record.seq);
				copy->edits = 0;
				return r;
			}
			if (copy->edits == 0)
				copy->first_size = record.body.size + record.overhead;
			copy->edits = record.seq;
		}
		copy->valid_size = record_end(&record);
		copy->link = reader->link;
	}
	return r;
}

/* Looks beyond the valid part, for proof that more than that was durable. */
static int judge_tail(struct record_reader *reader, struct manifest_copy *copy)
{
	/* A copy gets its name only once its first record is durable. */
	bool rot = copy->edits == 0;
	struct record record;
	int r;

	for (uint64_t offset = copy->valid_size; (r = record_search(reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		if (record.type == RECORD_SYNC_MARKER) {
			copy->synced_edits = MAX(copy->synced_edits, record.seq);
			rot |= sync_marker_durable(&record) > copy->valid_size;
		}
	}
	copy->forged = reader->forged_end > 0;
	return r == 0 && (rot || copy->forged) ? -EUCLEAN : r;
}

static int load_copy(const struct source *source, uint64_t number, struct manifest_copy *copy,
		     struct contents *contents, struct lsm_error *error)
{
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { 0 };
	struct file_name name = file_name_of(FILE_MANIFEST, number);
	int r;

	r = storage_open(source->storage, name.text, OPEN_READ, &file);
	if (r == 0 && source->sync_first)
		r = file_sync(file);
	if (r == 0)
		file_drop_cache(file, 0);
	if (r == 0)
		r = file_size(file, &copy->size);
	if (r == 0)
		r = file_header_read(file, source->key, &copy->header);
	if (source->lacks_key && (r == 0 || r == -ENOKEY))
		r = r == 0 ? -EUCLEAN : 0;
	if (error_is_refusal(r))
		return error_refused_header(error, r, name.text, &copy->header);
	if (r == -EBADMSG || (r == 0 && copy->header.kind != FILE_MANIFEST))
		return -EUCLEAN;
	if (r < 0)
		return r;

	reader.file = file;
	reader.key = source->key;
	reader.lacks_key = source->lacks_key;
	reader.size = copy->size;
	reader.salt = file_id_salt(&copy->header.id);
	reader.sync_marker_salt = sync_marker_salt(&copy->header.store, reader.salt);
	r = read_edits(&reader, copy, contents, error);
	return r < 0 ? r : judge_tail(&reader, copy);
}

static int explain_failure(const struct manifest_state *state, struct lsm_error *error)
{
	const struct manifest_copy *copies = state->copies;

	if (copies[0].error == -ENOENT && copies[1].error == -ENOENT)
		return -ENOENT;

	for (uint64_t i = 0; i < MANIFEST_COPIES; i++)
		if (copies[i].error < 0 && copies[i].error != -ENOENT &&
		    copies[i].error != -EUCLEAN)
			return error_set(error, copies[i].error, "cannot read %s: %s",
					 file_name_of(FILE_MANIFEST, i).text,
					 lsm_strerror(copies[i].error));

	return error_set(error, -EUCLEAN,
			 "both copies of the manifest are damaged or missing "
			 "(MANIFEST at offset %" PRIu64 ", MANIFEST.copy at offset %" PRIu64 ")",
			 copies[0].valid_size, copies[1].valid_size);
}

static int choose(struct manifest_state *state, size_t *ret, struct lsm_error *error)
{
	const struct manifest_copy *copies = state->copies;
	size_t best = copies[1].edits == copies[0].edits ? copies[0].forged
							 : copies[1].edits > copies[0].edits;

	if (copies[best].edits == 0 || copies[best].forged ||
	    copies[best].edits < MAX(copies[0].synced_edits, copies[1].synced_edits))
		return explain_failure(state, error);

	if (copies[!best].edits > 0 &&
	    !file_id_equal(&copies[0].header.store, &copies[1].header.store))
		return error_set(error, -EUCLEAN,
				 "MANIFEST and MANIFEST.copy belong to different stores");

	state->store = copies[best].header.store;
	state->edits = copies[best].edits;
	*ret = best;
	return 0;
}

static int load(const struct source *source, struct manifest_state *state, struct catalog *catalog,
		struct outline *outline, struct lsm_error *error)
{
	CLEANUP(freep) struct contents *contents = calloc(MANIFEST_COPIES, sizeof(*contents));
	size_t best = 0;
	int r = 0;

	*state = (struct manifest_state){ 0 };
	if (!contents)
		return -ENOMEM;

	for (size_t i = 0; i < MANIFEST_COPIES && r == 0; i++) {
		struct manifest_copy *copy = &state->copies[i];

		copy->error = load_copy(source, i, copy, &contents[i], error);
		if (error_is_refusal(copy->error) || copy->error == -ENOMEM)
			r = copy->error;
	}
	if (r == 0)
		r = choose(state, &best, error);
	if (r == 0) {
		if (source->lacks_key)
			*outline = contents[best].outline;
		else
			*catalog = contents[best].catalog;
		memset(&contents[best], 0, sizeof(*contents));
	}

	for (size_t i = 0; i < MANIFEST_COPIES; i++) {
		catalog_release(&contents[i].catalog);
		outline_release(&contents[i].outline);
	}
	return r;
}

int manifest_load(struct lsm_storage *storage, const struct lsm_master_key *key,
		  struct manifest_state *state, struct catalog *catalog, struct lsm_error *error)
{
	return load(&(struct source){ storage, .key = key }, state, catalog, NULL, error);
}

int manifest_load_outline(struct lsm_storage *storage, struct manifest_state *state,
			  struct outline *outline, struct lsm_error *error)
{
	return load(&(struct source){ storage, .lacks_key = true }, state, NULL, outline, error);
}

int manifest_load_durable(struct lsm_storage *storage, const struct lsm_master_key *key,
			  struct manifest_state *state, struct catalog *catalog,
			  struct lsm_error *error)
{
	return load(&(struct source){ storage, key, .sync_first = true }, state, catalog, NULL,
		    error);
}
