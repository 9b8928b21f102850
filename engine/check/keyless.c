#include "check/keyless.h"

#include "check/healing.h"
#include "remote/fetch/bucket.h"
#include "remote/fetch/tier.h"

#include <inttypes.h>

struct keyless {
	struct check *check;
	struct env *env;
	struct outline outline;
	uint64_t durable; /* all of the log before this address was */
};

/* A file of the store, as far as its header and its size tell. */
struct subject {
	struct file_identity identity;
	struct file_header header;
	int header_error;
	uint64_t size;
	struct keyless_walk walk;
};

static void keyless_release(struct keyless *k)
{
	outline_release(&k->outline);
}

static void subject_release(struct subject *s)
{
	keyless_walk_release(&s->walk);
}

static int report(struct keyless *k, const struct file_identity *file, enum lsm_problem_kind kind,
		  uint64_t offset, const char *phrase)
{
	return check_report(k->check, file, error_of(kind, offset, AFFECTS_UNKNOWN), "%s", phrase);
}

static int report_damage(struct keyless *k, const struct subject *s, uint64_t offset, int error)
{
	static const enum lsm_problem_kind kinds[] = {
		[FILE_SEGMENT] = LSM_PROBLEM_LOG,
		[FILE_TABLE] = LSM_PROBLEM_TABLE,
		[FILE_PACK] = LSM_PROBLEM_PACK,
	};

	if (error == -ENOENT || error == -ESTALE)
		return report(k, &s->identity, LSM_PROBLEM_MISSING, 0, "is missing");
	return report(k, &s->identity, kinds[s->identity.kind], offset,
		      error == -EIO ? "cannot be read" : "is damaged");
}

/* Fails only for what is not damage. */
static int read_header(struct keyless *k, struct subject *s)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct file_name name = file_name_of(s->identity.kind, s->identity.number);
	int r = storage_open(k->env->storage, name.text, OPEN_READ, &file)
			?: file_size(file, &s->size);

	if (r == 0)
		r = file_header_read(file, NULL, &s->header) ?: -EUCLEAN;
	if (r == -EPROTONOSUPPORT)
		return error_refused_header(k->check->recovery->error, r, name.text, &s->header);
	if (r == -ENOKEY)
		r = s->header.kind == s->identity.kind && s->header.number == s->identity.number
			    ? 0
			    : -EUCLEAN;
	s->header_error = r;
	s->identity.id = s->header.id;
	return r == -ENOENT || error_is_damage(r) ? 0 : r;
}

/* For a file with a sound header. */
static int walk_file(struct keyless *k, struct subject *s)
{
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	int r = store_file_new(k->env->files, &s->identity, s->size, &file)
			?: healing_check_file(k->check, file);

	if (r < 0 || healing_covers(k->check, file))
		return r;

	s->walk = (struct keyless_walk){ file, s->header.store, .quick = k->check->how.quick };
	if (s->identity.kind == FILE_SEGMENT)
		r = keyless_walk_segment(&s->walk);
	else if (s->identity.kind == FILE_PACK)
		r = keyless_walk_pack(&s->walk);
	else
		r = keyless_walk_table(&s->walk);
	return r ?: check_advance(k->check, s->size);
}

/* One note stands for all evicted files, and none of them is tried again. */
static int note_out_of_reach(struct keyless *k, const struct file_identity *file)
{
	struct lsm_problem note = { LSM_SEVERITY_NOTE, LSM_PROBLEM_EVICTED, .repairable = false };

	k->check->out_of_reach = true;
	k->check->result.unread_files = k->check->result.evicted_files;
	return check_report(k->check, file, note,
			    "is evicted, not lost; such files are not checked, since their remote "
			    "is out of reach");
}

/* Whether the walk's fault is in bytes that were durable. `valid` of them are known to be. */
static bool is_rot(const struct subject *s, uint64_t valid)
{
	const struct keyless_walk *walk = &s->walk;

	if (address_segment(walk->durable) == s->identity.number)
		valid = MAX(valid, address_offset(walk->durable));
	return walk->error == -EIO || (walk->error < 0 && walk->fault < valid);
}

static int check_listed(struct keyless *k, const struct outlined_file *listed)
{
	CLEANUP(subject_release)
	struct subject s = { .identity = { .kind = listed->kind, .number = listed->number } };
	int r = read_header(k, &s);

	if (listed->kind == FILE_TABLE)
		k->check->result.tables++;
	else
		k->check->result.value_files++;
	if (r < 0 || s.header_error < 0)
		return r ?: report_damage(k, &s, 0, s.header_error);
	if (listed->size > 0 && file_id_salt(&s.header.id) != listed->salt)
		return report(k, &s.identity, LSM_PROBLEM_MISMATCH, 0,
			      "is not the file that the manifest describes");
	if (listed->size > 0 && s.size != listed->size)
		return check_report(
			k->check, &s.identity,
			error_of(LSM_PROBLEM_MISMATCH, MIN(s.size, listed->size), AFFECTS_UNKNOWN),
			"has %" PRIu64 " bytes, not %" PRIu64, s.size, listed->size);
	if ((k->check->out_of_reach || k->check->how.quick) &&
	    tier_is_evicted(remote_of(k->check->db)->tier, &s.identity))
		return 0;

	r = walk_file(k, &s);
	if (r == -EREMOTEIO)
		return note_out_of_reach(k, &s.identity);
	if (r == 0 && is_rot(&s, minus_or_zero(s.size, listed->torn_size)))
		r = report_damage(k, &s, s.walk.fault, s.walk.error);
	return r;
}

/* `valid` is what the next segment says of this one's length, and becomes this one's word. */
static int check_log_segment(struct keyless *k, uint64_t number, uint64_t *valid)
{
	CLEANUP(subject_release)
	struct subject s = { .identity = { .kind = FILE_SEGMENT, .number = number } };
	uint64_t size = *valid;
	int r = read_header(k, &s);

	*valid = 0;
	if (r < 0)
		return r;
	if (s.header_error < 0)
		return address_of(number, 0) < k->durable || s.header_error == -EIO
			       ? report_damage(k, &s, 0, s.header_error)
			       : 0;

	*valid = s.header.previous_size;
	k->check->result.value_files++;
	r = walk_file(k, &s);
	if (r < 0)
		return r;

	k->durable = MAX(k->durable, s.walk.durable);
	if (address_segment(k->durable) > number)
		size = size ?: s.walk.records_end;
	else
		size = address_segment(k->durable) == number ? address_offset(k->durable) : 0;
	return is_rot(&s, size) ? report_damage(k, &s, s.walk.fault, s.walk.error) : 0;
}

/* From the last segment, since the sync markers in each speak for those before it. */
static int check_log(struct keyless *k, const struct listing *listing, const struct file_id *store)
{
	uint64_t next, valid = 0, first = k->outline.replay_segment;
	int r = 0;

	for (size_t i = 0; i < listing->witness_count; i++)
		if (listing->witnesses[i].store == file_id_salt(store))
			k->durable = MAX(k->durable, listing->witnesses[i].address);
	next = (uint64_t)address_segment(k->durable) + 1;

	for (size_t i = listing->count; i-- > 0 && r == 0;) {
		uint64_t number = listing->files[i].number;

		if (listing->files[i].kind != FILE_SEGMENT || number < first)
			continue;
		/* The first of a gap stands for all of it. */
		if (number + 1 < next)
			r = check_log_segment(k, number + 1, &valid);
		if (r == 0)
			r = check_log_segment(k, number, &valid);
		next = number;
	}
	return r == 0 && first < next ? check_log_segment(k, first, &valid) : r;
}

/* With no manifest to go by, each file is taken at its word, and a segment may be torn. */
static int outline_listing(struct keyless *k, const struct listing *listing)
{
	struct outline *outline = &k->outline;

	if (ARRAY_RESERVE(outline->files, outline->capacity, listing->count) < 0)
		return -ENOMEM;

	for (outline->count = 0; outline->count < listing->count; outline->count++) {
		const struct listed_file *file = &listing->files[outline->count];

		outline->files[outline->count] = (struct outlined_file){
			file->kind,
			file->number,
			.torn_size = file->kind == FILE_SEGMENT ? UINT64_MAX : 0,
		};
	}
	return 0;
}

static int check_files(struct keyless *k)
{
	struct recovery *recovery = k->check->recovery;
	int r = recovery->had_catalog ? 0 : outline_listing(k, &recovery->listing);

	k->check->result.evicted_files = tier_evicted_files(remote_of(k->check->db)->tier);
	for (size_t i = 0; i < k->outline.count; i++)
		k->check->total += k->outline.files[i].size;

	for (size_t i = 0; i < k->outline.count && r == 0; i++)
		r = check_listed(k, &k->outline.files[i]);
	if (r == 0 && recovery->had_catalog)
		r = check_log(k, &recovery->listing, &recovery->manifest.store);
	return r ?: check_advance(k->check, k->check->total);
}

int check_without_key(struct check *check)
{
	CLEANUP(keyless_release) struct keyless k = { check, .env = db_env(check->db) };
	struct recovery *recovery = check->recovery;
	int r;

	check->result.locked = true;
	recovery->error->message[0] = '\0';
	if (bucket_head(k.env->storage))
		return check_objects(check);

	listing_release(&recovery->listing);
	recovery->listing = (struct listing){ 0 };
	r = listing_read(k.env->storage, &recovery->listing);
	if (r < 0)
		return r;

	r = manifest_load_outline(k.env->storage, &recovery->manifest, &k.outline, recovery->error);
	if (r < 0 && r != -ENOENT && !error_is_damage(r))
		return r;

	recovery->error->message[0] = '\0';
	recovery->had_catalog = r == 0;
	recovery->rebuilt = r < 0;
	if (r < 0)
		recovery->manifest.edits = UINT64_MAX;
	return check_manifest_copies(check) ?: check_slots(check) ?: check_files(&k);
}
