#include "db/stale.h"

#include "db/db_private.h"

#include "db/aside.h"
#include "format/heal.h"
#include "log/audit.h"
#include "log/pack.h"
#include "table/root.h"
#include "table/table_salvage.h"

struct judge {
	struct recovery *recovery;
	const struct env *env;
	const struct catalog *catalog;
	struct listing *listing;

	size_t strangers; /* files that another store wrote, or another history of this one */
	const struct listed_file *stranger; /* the newest */
	struct file_id stranger_store;

	size_t *gone; /* indexes in the catalog of the files that are absent or short */
	size_t gone_count;
	struct log_audit audit; /* the last one, which the tables of a flush share */
};

static void judge_release(struct judge *judge)
{
	free(judge->gone);
}

const char *stale_phrase(enum verdict verdict)
{
	switch (verdict) {
	case VERDICT_OLDER:
		return "is older than";
	case VERDICT_FOREIGN:
		return "is not from the same store as";
	default:
		return "needs files that are missing or short, and does not list";
	}
}

/* The first witness of the gravest verdict counts. */
static void pronounce(struct judge *judge, enum verdict verdict, const struct listed_file *witness)
{
	if (verdict > judge->recovery->verdict) {
		judge->recovery->verdict = verdict;
		judge->recovery->witness = file_name_of(witness->kind, witness->number);
	}
}

static const struct catalog_file *find_listed(const struct judge *judge,
					      const struct listed_file *file)
{
	return catalog_find(judge->catalog, file->kind, file->number);
}

static bool is_in_log(const struct judge *judge, const struct listed_file *file)
{
	return file->kind == FILE_SEGMENT &&
	       file->number >= judge->catalog->counters.replay_segment;
}

static bool is_unlisted(const struct judge *judge, const struct listed_file *file)
{
	/* The table of a loss stays, in case it reads again. */
	if (file->kind == FILE_TABLE && loss_list_find(&judge->catalog->losses, file->number))
		return false;
	return !is_in_log(judge, file) && !find_listed(judge, file);
}

/* 1 if the file has a sound header under its own name, else 0. `header` may be NULL. */
static int inspect(const struct judge *judge, struct listed_file *listed,
		   struct file_header *header, uint64_t *size)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r;

	r = storage_open(judge->env->storage, file_name_of(listed->kind, listed->number).text,
			 OPEN_READ, &file);
	if (r == 0 && size)
		r = file_size(file, size);
	if (r == 0 && header)
		r = file_header_read(file, judge->env->options.key, header);

	/* Another key's file is another store's. Neither it nor a forgery is left by a crash. */
	listed->keep |=
		r == -ENOKEY || r == -EKEYREJECTED || (r == -EUCLEAN && header && header->forged);
	if (r == 0 || r == -ENOKEY || r == -EKEYREJECTED)
		return header && header->kind == listed->kind && header->number == listed->number;

	/* A crash tears a header, but gives it no other version, and makes nothing unreadable. */
	listed->keep |= r == -EIO || r == -EPROTONOSUPPORT;
	return error_is_damage(r) || r == -ENOENT || r == -EPROTONOSUPPORT ? 0 : r;
}

/* ---- Whose files they are ---- */

/* A fork shares old files with its origin, so only new ones must bear the store's own id. */
static int check_owner(struct judge *judge, struct listed_file *file)
{
	const struct counters *counters = &judge->catalog->counters;
	const struct catalog_file *listed = find_listed(judge, file);
	bool is_new = is_in_log(judge, file) ||
		      (file->kind != FILE_SEGMENT && file->number >= counters->next_file);
	struct file_header header = { 0 };
	int r = listed || is_new ? inspect(judge, file, &header, NULL) : 0;

	if (r <= 0)
		return r;
	if (listed ? file_id_equal(&header.id, &catalog_file_identity(listed)->id)
		   : file_id_equal(&header.store, &judge->env->store))
		return 0;

	file->keep = true;
	judge->strangers++;
	if (!judge->stranger || !is_in_log(judge, judge->stranger) || is_in_log(judge, file)) {
		judge->stranger = file;
		judge->stranger_store = header.store;
	}
	return 0;
}

/* One stray file is that file's fault, unless the log begins with it or there is no other. */
static int check_owners(struct judge *judge)
{
	struct listed_file *files = judge->listing->files, *newest = NULL;
	uint64_t replay_segment = judge->catalog->counters.replay_segment;
	size_t count = judge->listing->count;
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++) {
		if (is_unlisted(judge, &files[i]) ||
		    (files[i].kind == FILE_SEGMENT && files[i].number == replay_segment))
			r = check_owner(judge, &files[i]);
		else if (files[i].kind == FILE_TABLE)
			newest = &files[i];
	}
	if (r == 0 && newest)
		r = check_owner(judge, newest);
	if (r < 0 || judge->strangers == 0)
		return r;

	judge->strangers = 0;
	judge->stranger = NULL;
	for (size_t i = 0; i < count && r == 0; i++)
		r = check_owner(judge, &files[i]);
	if (r < 0 || !judge->stranger)
		return r;

	if (judge->strangers > 1 || count == 1 ||
	    (judge->stranger->kind == FILE_SEGMENT && judge->stranger->number == replay_segment))
		pronounce(judge, VERDICT_FOREIGN, judge->stranger);
	return 0;
}

/* ---- What the unlisted files hold ---- */

/* 1 if parity makes up for all that the file lacks, else 0. */
static int parity_stands_in(const struct judge *judge, const struct catalog_file *listed)
{
	const struct file_identity *identity = catalog_file_identity(listed);
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	struct heal_report report = { 0 };
	int r;

	if (!listing_has_parity(judge->listing, identity->kind, identity->number))
		return 0;
	r = store_file_new(judge->env->files, identity, catalog_file_size(listed), &file)
		    ?: heal_examine(file, &report);
	return r ?: report.healable && !report.used_source;
}

static int find_gone(struct judge *judge)
{
	const struct catalog *catalog = judge->catalog;

	judge->gone = calloc(catalog->file_count + 1, sizeof(*judge->gone));
	if (!judge->gone)
		return -ENOMEM;

	for (size_t i = 0; i < catalog->file_count; i++) {
		const struct file_identity *identity = catalog_file_identity(&catalog->files[i]);
		struct listed_file file = { .kind = identity->kind, .number = identity->number };
		uint64_t size = 0;
		int r = inspect(judge, &file, NULL, &size);

		/* What a repair has begun to make of a condemned file is a leftover. */
		if (r == 0)
			r = aside_is_condemned(judge->env->storage, judge->listing, &file);
		if (r == 0 && size < catalog_file_size(&catalog->files[i]))
			r = parity_stands_in(judge, &catalog->files[i]);
		if (r < 0)
			return r;
		if (r == 0 && size < catalog_file_size(&catalog->files[i])) {
			judge->gone[judge->gone_count++] = i;
			judge->recovery->lacks_table |= identity->kind == FILE_TABLE;
		}
	}
	return 0;
}

static const struct edit_field *gone_field(const struct judge *judge, size_t index)
{
	return &judge->catalog->files[judge->gone[index]].field;
}

/* Whether the manifest looks for the segment's values in a file that is gone. */
static bool segment_is_wanted(const struct judge *judge, uint64_t segment)
{
	for (size_t i = 0; i < judge->gone_count; i++) {
		const struct value_file_info *info = &gone_field(judge, i)->values;

		if (gone_field(judge, i)->tag != FIELD_VALUES)
			continue;
		if (info->identity.kind == FILE_SEGMENT && info->identity.number == segment)
			return true;
		for (size_t m = 0; m < info->member_count; m++)
			if (info->members[m].segment == segment)
				return true;
	}
	return false;
}

/* A repair flushes a log that has gaps, so the tables of that flush prove nothing. */
static int log_is_under_repair(const struct judge *judge)
{
	const struct listing *listing = judge->listing;
	int r = 0;

	for (size_t i = 0; i < listing->damaged_count && r == 0; i++)
		if (is_in_log(judge, &listing->damaged[i]))
			r = aside_is_condemned(judge->env->storage, listing, &listing->damaged[i]);
	return r;
}

/* A flush syncs its segments before it writes a table, and they stay until it is committed. */
static int judge_flush(struct judge *judge, const struct listed_file *file,
		       const struct table_root *root)
{
	const struct counters *counters = &judge->catalog->counters;
	struct log_audit *audit = &judge->audit;
	int r = log_is_under_repair(judge);

	if (r != 0)
		return MIN(r, 0);

	if (audit->end != root->origin.replay_segment) {
		/* With more segments than there are files, it is certain to meet a missing one. */
		*audit = (struct log_audit){
			.first = counters->replay_segment,
			.end = MIN(root->origin.replay_segment,
				   counters->replay_segment + judge->listing->count),
			.last_seq = counters->last_seq,
		};
		r = log_audit(judge->env, audit);
	}
	if (r == 0 && (audit->fault || audit->restarted || audit->last_seq < root->summary.seq_max))
		pronounce(judge, VERDICT_OLDER, file);
	return r;
}

/* The salvage of a table that is cut short has that as its one input, and can be done again. */
static bool is_uncommitted_output(const struct judge *judge, const struct table_origin *origin)
{
	for (size_t i = 0; i < origin->input_count; i++) {
		const struct catalog_file *input =
			catalog_find(judge->catalog, FILE_TABLE, origin->inputs[i]);

		if (!input || !listing_has(judge->listing, FILE_TABLE, origin->inputs[i]))
			return false;
		for (size_t g = 0; g < judge->gone_count && origin->input_count > 1; g++)
			if (gone_field(judge, g) == &input->field)
				return false;
	}
	return origin->input_count > 0;
}

static int judge_table(struct judge *judge, const struct listed_file *file,
		       const struct table_root *root)
{
	const struct counters *counters = &judge->catalog->counters;
	const struct table_origin *origin = &root->origin;
	bool is_new = file->number >= counters->next_file;

	if (origin->replay_segment > counters->replay_segment) {
		if (origin->input_count == 0)
			return judge_flush(judge, file, root);
		pronounce(judge, VERDICT_OLDER, file);
	}
	if (!judge->recovery->lacks_table || is_uncommitted_output(judge, origin))
		return 0;

	/* Inputs go only after the commit. So do the tables that a rollback drops. */
	for (size_t i = 0; i < origin->input_count; i++)
		if ((is_new || catalog_find(judge->catalog, FILE_TABLE, origin->inputs[i])) &&
		    !listing_has(judge->listing, FILE_TABLE, origin->inputs[i]))
			pronounce(judge, VERDICT_OLDER, file);
	if (is_new && root->summary.seq_max > counters->last_seq)
		pronounce(judge, VERDICT_OLDER, file);

	for (size_t i = 0; i < judge->gone_count; i++)
		if (gone_field(judge, i)->tag == FIELD_TABLE &&
		    stale_may_stand_in(origin->tree, &root->summary, &gone_field(judge, i)->table))
			pronounce(judge, VERDICT_MIXED, file);
	return 0;
}

static int judge_pack(struct judge *judge, const struct listed_file *file, struct slice root)
{
	const struct counters *counters = &judge->catalog->counters;
	struct value_file_info info = { 0 };
	int r = pack_root_decode(root, &info);

	for (size_t i = 0; i < info.member_count && r == 0; i++) {
		if (info.members[i].segment >= counters->replay_segment)
			pronounce(judge, VERDICT_OLDER, file);
		else if (segment_is_wanted(judge, info.members[i].segment))
			pronounce(judge,
				  file->number >= counters->next_file ? VERDICT_OLDER
								      : VERDICT_MIXED,
				  file);
	}
	free(info.members);
	return r;
}

/* A file without a root was never finished, and so never committed. */
static int judge_sealed(struct judge *judge, struct listed_file *file)
{
	CLEANUP(store_file_unrefp) struct store_file *stored = NULL;
	CLEANUP(table_root_release) struct table_root root = { 0 };
	struct file_header header = { 0 };
	uint64_t size = 0;
	int r = inspect(judge, file, &header, &size);

	if (r <= 0)
		return r;

	r = store_file_new(judge->env->files,
			   &(struct file_identity){ file->kind, file->number, header.id }, size,
			   &stored);
	if (r == 0)
		r = table_salvage_read_root(stored, &root.bytes);
	if (r == 0 && file->kind == FILE_PACK)
		r = judge_pack(judge, file, buffer_slice(&root.bytes));
	else if (r == 0 && (r = table_root_decode(&root)) == 0)
		return judge_table(judge, file, &root);

	file->keep |= r == -EIO;
	return error_is_damage(r) ? 0 : r;
}

static int judge_unlisted(struct judge *judge, struct listed_file *file)
{
	/* A repair has given it up, and was about to set it aside. */
	int r = aside_is_condemned(judge->env->storage, judge->listing, file);

	if (r == 0 && !judge->gone)
		r = find_gone(judge);
	if (r != 0 || file->keep)
		return MIN(r, 0);

	if (file->kind != FILE_SEGMENT)
		return judge_sealed(judge, file);
	if (judge->recovery->lacks_table || segment_is_wanted(judge, file->number))
		pronounce(judge, VERDICT_MIXED, file);
	return 0;
}

/* 1 if parity or the backup has all of a file that is gone, else 0. */
static int can_be_healed(const struct judge *judge, const struct catalog_file *gone)
{
	const struct heal_source *source = &file_set_health(judge->env->files)->source;
	CLEANUP(store_file_unrefp) struct store_file *file = NULL;
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct heal_report report = { 0 };
	int r = store_file_new(judge->env->files, catalog_file_identity(gone),
			       catalog_file_size(gone), &file)
			?: heal_examine(file, &report);

	if (r == 0 && !report.healable)
		r = source->read_whole ? source->read_whole(source->context, file, &bytes)
				       : -ENOENT;
	return r == -ENOMEM ? r : r == 0;
}

/* Older files stand in for those that are gone only where nothing better can be had. */
static int prefer_healing(struct judge *judge)
{
	struct recovery *recovery = judge->recovery;
	int r = recovery->verdict == VERDICT_MIXED ||
		(recovery->verdict == VERDICT_FITS && recovery->lacks_table &&
		 judge->env->options.salvage);

	for (size_t i = 0; i < judge->gone_count && r > 0; i++)
		r = can_be_healed(judge, &judge->catalog->files[judge->gone[i]]);
	if (r > 0) {
		recovery->verdict = VERDICT_FITS;
		recovery->lacks_table = false;
	}
	return MIN(r, 0);
}

int stale_judge(struct recovery *recovery)
{
	CLEANUP(judge_release)
	struct judge judge = { recovery, recovery->db->env, &recovery->catalog,
			       .listing = &recovery->listing };
	int r = check_owners(&judge);

	if (recovery->verdict == VERDICT_FOREIGN) {
		recovery->db->env->store = judge.stranger_store;
		return r;
	}
	if (r == 0 && recovery->db->env->options.salvage)
		r = find_gone(&judge);
	for (size_t i = 0; i < judge.listing->count && r == 0; i++)
		if (is_unlisted(&judge, &judge.listing->files[i]))
			r = judge_unlisted(&judge, &judge.listing->files[i]);

	recovery->files_missing |= judge.gone_count > 0;
	return r ?: prefer_healing(&judge);
}
