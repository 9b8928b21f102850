/* Checks single files, against themselves and against what the manifest says of them. */
#include "check/healing.h"
#include "log/pack.h"
#include "remote/fetch/tier.h"
#include "table/table_verify.h"

#include <inttypes.h>

static const char *phrase_of(int error)
{
	return error == -EIO ? "cannot be read" : "is damaged";
}

/* Reads past `size` would find nothing, or another file's bytes. Returns `r`. */
static int limit_file(struct check *check, struct store_file *file, uint64_t size, int r)
{
	if (check->recovery)
		store_file_set_size(file, MIN(size, store_file_size(file)));
	return r;
}

/* A table's damaged header is left to table_verify(). */
static int check_identity(struct check *check, struct store_file *file, struct file *handle,
			  struct lsm_affected whole)
{
	const struct file_identity *identity = store_file_identity(file);
	struct file_header header;
	uint64_t size = 0;
	int r = file_header_read(handle, store_file_key(file), &header);

	if (r == -EPROTONOSUPPORT)
		return error_refused_header(check->recovery ? check->recovery->error : NULL, r,
					    file_name_of(identity->kind, identity->number).text,
					    &header);
	if (error_is_refusal(r) ||
	    (r == 0 && (header.kind != identity->kind || header.number != identity->number ||
			!file_id_equal(&header.id, &identity->id))))
		return limit_file(check, file, 0,
				  check_report(check, identity,
					       error_of(LSM_PROBLEM_MISMATCH, 0, whole),
					       "is not the file that the manifest describes"));

	if (error_is_damage(r) && identity->kind != FILE_TABLE)
		r = check_report(
			check, identity,
			error_of(identity->kind == FILE_PACK ? LSM_PROBLEM_PACK : LSM_PROBLEM_LOG,
				 0, AFFECTS_NOTHING),
			"header %s", phrase_of(r));
	else if (error_is_damage(r))
		r = 0;
	if (r == 0)
		r = file_size(handle, &size);
	if (r < 0)
		return r;
	if (size == store_file_size(file))
		return 1;

	r = check_report(check, identity,
			 error_of(LSM_PROBLEM_MISMATCH, MIN(size, store_file_size(file)),
				  size < store_file_size(file) ? whole : AFFECTS_NOTHING),
			 "has %" PRIu64 " bytes, not %" PRIu64, size, store_file_size(file));
	return limit_file(check, file, size, r ?: 1);
}

/* 1 if it is worth reading on. `whole` is what the loss of the file affects. */
static int check_file(struct check *check, struct store_file *file, struct lsm_affected whole)
{
	const char *unopened = "cannot be opened";
	struct file *handle;
	int r;

	if (healing_covers(check, file))
		return 1;

	r = store_file_pin(file, &handle);
	if (r < 0 && tier_is_evicted(remote_of(check->db)->tier, store_file_identity(file)))
		unopened = "is evicted, and its stub is damaged; a repair asks the remote for it";
	if (error_is_damage(r))
		return limit_file(check, file, 0,
				  check_report(check, store_file_identity(file),
					       error_of(LSM_PROBLEM_MISSING, 0, whole), "%s",
					       r == -ESTALE ? "is missing" : unopened));
	if (r < 0)
		return r;

	r = check_identity(check, file, handle, whole);
	store_file_unpin(file);
	return r;
}

/* ---- Packs. The values that their damage costs are reported one by one. ---- */

static int report_pack(struct check *check, const struct value_file *pack, uint64_t offset,
		       const char *part, int error)
{
	if (!error_is_damage(error))
		return error;
	return check_report(check, &pack->info.identity,
			    error_of(LSM_PROBLEM_PACK, offset, AFFECTS_NOTHING), "%s %s", part,
			    phrase_of(error));
}

/* A rebuilt manifest may take some of a pack's segments from other files. */
static bool roots_agree(const struct value_file_info *listed, const struct value_file_info *own)
{
	size_t found = 0;

	for (size_t i = 0; i < own->member_count && found < listed->member_count; i++)
		found += own->members[i].segment == listed->members[found].segment &&
			 own->members[i].salt == listed->members[found].salt;
	return found == listed->member_count && own->payload == listed->payload &&
	       own->map.offset == listed->map.offset && own->map.size == listed->map.size;
}

static int check_pack_root(struct check *check, const struct value_file *pack)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct value_file_info own = { 0 };
	struct block_ref root;
	int r = root_block_locate(pack->file, &root);

	if (r < 0)
		return report_pack(check, pack,
				   MAX(store_file_size(pack->file), FOOTER_SIZE) - FOOTER_SIZE,
				   "footer", r);

	r = block_read(pack->file, root, BLOCK_ROOT, &bytes);
	if (r == 0)
		r = pack_root_decode(buffer_slice(&bytes), &own);
	if (r < 0)
		return report_pack(check, pack, root.offset, "root block", r);

	if (!roots_agree(&pack->info, &own))
		r = check_report(check, &pack->info.identity,
				 error_of(LSM_PROBLEM_MISMATCH, root.offset, AFFECTS_NOTHING),
				 "has a root that does not match the manifest");
	free(own.members);
	return r;
}

static int check_pack_map(struct check *check, const struct value_file *pack)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint64_t errors = check->result.errors, payload = 0;
	struct address_range range;
	int r = address_reader_new(pack->file, pack->info.map, 0, &reader);

	if (r < 0)
		return report_pack(check, pack, pack->info.map.offset, "map", r);

	for (size_t i = 0; i < address_reader_page_count(reader) && r == 0; i++) {
		struct block_ref page = address_reader_page(reader, i);

		r = report_pack(check, pack, page.offset, "page of the map",
				block_read(pack->file, page, BLOCK_ADDRESS_PAGE, &bytes));
	}
	if (r < 0 || check->result.errors > errors)
		return r;

	while ((r = address_reader_next(reader, &range)) > 0)
		payload += range.end - range.start;
	if (r == 0 && payload != pack->info.payload)
		r = -EUCLEAN;
	return report_pack(check, pack, pack->info.map.offset, "map", r);
}

int check_value_file(struct check *check, struct value_file *file)
{
	int r = check_file(check, file->file, AFFECTS_NOTHING);

	check->result.value_files++;
	if (r <= 0 || file->info.identity.kind != FILE_PACK)
		return MIN(r, 0);
	return check_pack_root(check, file) ?: check_pack_map(check, file);
}

/* ---- Tables ---- */

struct table_check {
	struct check *check;
	struct table_handle *handle;
	bool opens;
};

static int on_table_problem(void *context, const struct table_problem *problem)
{
	const struct table_check *t = context;
	struct lsm_affected affected = AFFECTS_NOTHING;

	if (!error_is_damage(problem->error))
		return problem->error;

	if (problem->has_range)
		affected = affected_range(t->handle->tree,
					  (struct key_range){ problem->start, problem->end });
	else if (!t->opens)
		affected = affected_range(t->handle->tree, table_range(t->handle));
	return check_report(t->check, store_file_identity(t->handle->file),
			    error_of(LSM_PROBLEM_TABLE, problem->offset, affected), "%s %s",
			    problem->part, problem->phrase);
}

static int check_summary(struct check *check, const struct table_handle *handle,
			 const struct table *table)
{
	CLEANUP(buffer_release) struct buffer listed = { 0 }, own = { 0 };
	const struct file_identity *identity = store_file_identity(handle->file);
	const struct fragments *fragments = table_fragments(table);
	bool has_lost = false;
	int r = 0;

	for (size_t i = 0; i < fragments->count && r == 0; i++) {
		const struct fragment *f = &fragments->items[i];
		struct lsm_problem note = { LSM_SEVERITY_NOTE, LSM_PROBLEM_LOST,
					    .affected = affected_range(
						    handle->tree,
						    (struct key_range){ f->start, f->end }) };

		has_lost |= f->lost_seq > 0;
		if (f->lost_seq > 0)
			r = check_report(check, identity, note, "records that keys were lost");
	}

	table_summary_encode(&handle->summary, &listed);
	table_summary_encode(table_summary(table), &own);
	if (r < 0 || listed.failed || own.failed)
		return r ?: -ENOMEM;
	if (slice_equal(buffer_slice(&listed), buffer_slice(&own)) &&
	    table_origin(table)->tree == handle->tree &&
	    (!has_lost || handle->flags & TABLE_HAS_LOST))
		return 0;

	return check_report(check, identity,
			    error_of(LSM_PROBLEM_MISMATCH, 0,
				     affected_range(handle->tree, table_range(handle))),
			    "has a summary that does not match the manifest");
}

int check_pass_damage(void *context, const struct table_damage *damage)
{
	return error_is_damage(damage->error) ? 0 : damage->error;
}

int check_table_values(struct check *check, const struct table_handle *handle, struct table *table)
{
	struct table_cursor_options options = { true, .on_damage = check_pass_damage };
	struct table_cursor cursor;
	int r;

	table_cursor_init(&cursor, table, &options);
	r = check_values(check, &cursor.cursor, handle->tree, store_file_identity(handle->file));
	cursor.cursor.ops->release(&cursor.cursor);
	if (r <= 0)
		return r;

	r = ARRAY_RESERVE(check->tainted, check->tainted_capacity, check->tainted_count + 1);
	if (r == 0)
		check->tainted[check->tainted_count++] = table_handle_number(handle);
	return r;
}

int check_table(struct check *check, struct table_handle *handle)
{
	/* Not the handle's own, which would keep every table's top level in memory. */
	CLEANUP(table_closep) struct table *table = NULL;
	uint64_t size = table_handle_size(handle);
	int r;

	check->result.tables++;
	check->result.entries += handle->summary.entries;
	r = check_file(check, handle->file, affected_range(handle->tree, table_range(handle)));
	if (r <= 0)
		return r ?: check_advance(check, size);

	r = table_open(handle->file, NULL, &table);
	if (r == 0 || error_is_damage(r))
		r = table_verify(handle->file, on_table_problem,
				 &(struct table_check){ check, handle, table });
	if (r >= 0)
		r = check_advance(check, size);
	if (r == 0 && table)
		r = check_summary(check, handle, table);
	if (r == 0 && table && handle->summary.ref_bytes > 0 && !check->skips_values)
		r = check_table_values(check, handle, table);
	return r;
}

int check_losses(struct check *check, const struct loss_list *losses)
{
	int r = 0;

	for (size_t i = 0; i < losses->count; i++) {
		const struct loss *loss = losses->items[i];
		struct lsm_problem note = { LSM_SEVERITY_NOTE, .kind = LSM_PROBLEM_LOST };
		struct key_range range;

		for (size_t at = 0;
		     r == 0 && loss_next_stretch(loss, &at, &range.start, &range.end);) {
			note.affected = affected_range(loss->table.tree, range);
			note.affected.snapshot_only = loss->accepted_seq > 0;
			r = check_report(
				check, &loss->table.identity, note, "held keys that are lost%s",
				loss->accepted_seq > 0
					? " to some snapshots; deleting those ends this note"
					: "; put it back from a backup if you can, and run lsmfsck "
					  "-y");
		}
	}
	return r;
}
