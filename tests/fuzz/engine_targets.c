/* The targets whose input is a store's file, or all of its files. */
#include "fuzz/stores.h"
#include "inspect/walk.h"
#include "log/pack.h"
#include "table/table_verify.h"

struct harvest {
	struct lsm_storage *storage;
	enum file_kind kind;
	struct seeds *seeds;  /* gets each file of that kind, or else: */
	struct buffer bundle; /* (kind:u8 number:u8 size:le16 bytes)* */
};

static int harvest_file(void *context, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct harvest *harvest = context;
	enum file_kind kind;
	uint64_t number;

	/* With one copy of the manifest, a change to it is not outvoted. */
	if (!file_name_parse(name, &kind, &number) || (kind == FILE_MANIFEST && number > 0))
		return 0;

	REQUIRE(memory_storage_get(harvest->storage, name, &bytes) == 0);
	if (harvest->seeds && kind == harvest->kind)
		seeds_add(harvest->seeds, buffer_slice(&bytes));

	encode_u8(&harvest->bundle, (uint8_t)kind);
	encode_u8(&harvest->bundle, (uint8_t)number);
	encode_le16(&harvest->bundle, (uint16_t)bytes.size);
	buffer_append(&harvest->bundle, buffer_slice(&bytes));
	return 0;
}

/* Adds the files of one kind, or with NULL whole stores, written with each codec. */
static void harvest_stores(struct seeds *seeds, enum store_age age, const enum file_kind *kind)
{
	for (enum lsm_codec codec = LSM_CODEC_NONE; codec <= LSM_CODEC_ZSTD; codec++) {
		struct harvest harvest = { .storage = store_make(age, codec),
					   .kind = kind ? *kind : 0,
					   .seeds = kind ? seeds : NULL };

		REQUIRE(storage_list(harvest.storage, harvest_file, &harvest) == 0);
		if (!kind)
			seeds_add(seeds, buffer_slice(&harvest.bundle));
		buffer_release(&harvest.bundle);
		storage_free(harvest.storage);
	}
}

static bool inspects_clean(struct lsm_storage *storage, const char *name)
{
	unsigned flaws = 0;
	struct lsm_inspector inspector = touching_inspector(&flaws);

	if (protection_get() != PLAIN)
		REQUIRE(inspect_file(storage, name, &inspector) != -ENOMEM);

	flaws = 0;
	inspector.key = protection_key();
	return inspect_file(storage, name, &inspector) == 0 && flaws == 0;
}

/* ---- Files that lsm_open() reads ---- */

/* The input takes the place of one file of a store that is made once. */
static bool run_in_store(struct lsm_storage **base, enum store_age age, const char *name,
			 struct slice input)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	bool clean;

	if (!*base) {
		*base = store_make(age, LSM_CODEC_NONE);
		REQUIRE(storage_remove(*base, "MANIFEST.copy") == 0);
	}
	REQUIRE(memory_storage_crash(*base, CRASH_PROCESS, 0, &storage) == 0);
	put_resealed(storage, name, input);
	clean = inspects_clean(storage, name);
	return store_exercise(storage) && clean;
}

static void seed_log(struct seeds *seeds)
{
	harvest_stores(seeds, STORE_UNFLUSHED, &(enum file_kind){ FILE_SEGMENT });
}

static bool run_log(struct slice input)
{
	static struct lsm_storage *bases[PROTECTION_COUNT];

	return run_in_store(&bases[protection_get()], STORE_EMPTY, "000001.log", input);
}

static void seed_manifest(struct seeds *seeds)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = store_make(STORE_AGED, LSM_CODEC_NONE);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };

	REQUIRE(memory_storage_get(storage, "MANIFEST", &bytes) == 0);
	seeds_add(seeds, buffer_slice(&bytes));
}

static bool run_manifest(struct slice input)
{
	static struct lsm_storage *bases[PROTECTION_COUNT];

	return run_in_store(&bases[protection_get()], STORE_AGED, "MANIFEST", input);
}

static void seed_store(struct seeds *seeds)
{
	harvest_stores(seeds, STORE_AGED, NULL);
}

static bool run_store(struct slice input)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = storage_new();
	struct decoder d = { .rest = input };

	while (d.rest.size > 0) {
		enum file_kind kind = decode_u8(&d) % (FILE_MANIFEST + 1);
		struct file_name name = file_name_of(kind, decode_u8(&d));
		size_t size = decode_le16(&d);

		put_resealed(storage, name.text, decode_raw(&d, MIN(size, d.rest.size)));
	}
	return store_exercise(storage);
}

/* ---- Files that are read by themselves ---- */

static bool run_alone(struct slice input, enum file_kind kind,
		      void (*read)(struct store_file *file, bool clean))
{
	CLEANUP(storage_freep) struct lsm_storage *storage = storage_new();
	struct file_identity identity = { .kind = kind, .number = 1 };
	struct file_name name = file_name_of(kind, 1);
	struct file_header header;
	struct store_file *file;
	struct file_set *set;
	bool clean;

	put_resealed(storage, name.text, input);
	clean = inspects_clean(storage, name.text);
	if (file_header_decode(input, &header) == -EBADMSG || header.kind != kind)
		return false;

	identity.id = header.id;
	REQUIRE(file_set_new(storage, NULL, 1, &set) == 0);
	file_set_use_key(set, protection_key());
	REQUIRE(store_file_new(set, &identity, input.size, &file) == 0);
	read(file, clean);
	store_file_unref(file);
	file_set_free(set);
	return clean;
}

static void read_addresses(struct store_file *file, struct block_ref top, bool clean)
{
	CLEANUP(address_reader_freep) struct address_reader *reader = NULL;
	struct address_range range;
	uint64_t position;
	int r = address_reader_new(file, top, 0, &reader);

	while (r >= 0 && (r = address_reader_next(reader, &range)) > 0)
		r = MIN(address_list_locate(file, NULL, top, range, &position), 0) ?: r;
	REQUIRE(r == 0 || !clean);
}

static int pass_damage(void *context, const struct table_damage *damage)
{
	REQUIRE(!*(const bool *)context);
	return 0;
}

static int pass_sample(void *context, const struct table_sample *sample)
{
	return 0;
}

/* In a table that verifies, a lookup agrees with a scan. */
static void look_up(struct table *table, const struct entry *entry, bool clean)
{
	struct table_hit hit;
	int r = table_get(table, entry->key, filter_hash(entry->key), &hit);
	bool may_hold = table_may_hold_prefix(table, entry->key);

	REQUIRE(!clean || (r == 1 && may_hold && hit.entry.seq == entry->seq &&
			   slice_equal(hit.entry.value, entry->value)));
	if (r <= 0)
		return;

	while (table_hit_older(&hit) > 0)
		continue;
	block_unref(hit.block);
}

static void scan_table(struct table *table, bool clean, bool forward)
{
	const struct table_cursor_options options = { .streaming = forward,
						      .on_damage = pass_damage,
						      .context = &clean };
	struct table_cursor scan;
	struct cursor *cursor = &scan.cursor;
	uint64_t entries = 0;
	int r;

	table_cursor_init(&scan, table, &options);
	r = forward ? cursor->ops->seek(cursor, slice_of(NULL, 0))
		    : cursor->ops->seek_before(cursor, NULL);
	for (; r > 0; r = forward ? cursor->ops->next(cursor) : cursor->ops->prev(cursor)) {
		look_up(table, &cursor->entry, clean);
		fragments_cover(table_fragments(table), cursor->entry.key, SEQ_MAX);
		do
			entries++;
		while (cursor->ops->older(cursor) > 0);
	}
	cursor->ops->release(cursor);
	REQUIRE(!clean || (r == 0 && entries == table_summary(table)->entries));
}

static void read_table(struct store_file *file, bool clean)
{
	CLEANUP(table_closep) struct table *table = NULL;

	if (table_open(file, NULL, &table) < 0) {
		REQUIRE(!clean);
		return;
	}
	scan_table(table, clean, true);
	scan_table(table, clean, false);
	read_addresses(file, table_addresses(table), clean);
	REQUIRE(table_for_each_sample(table, pass_sample, NULL) == 0 || !clean);
}

static void seed_table(struct seeds *seeds)
{
	harvest_stores(seeds, STORE_AGED, &(enum file_kind){ FILE_TABLE });
}

static bool run_table(struct slice input)
{
	return run_alone(input, FILE_TABLE, read_table);
}

static void read_pack(struct store_file *file, bool clean)
{
	CLEANUP(buffer_release) struct buffer root = { 0 };
	struct value_file_info info = { 0 };

	if (root_block_read(file, &root) == 0 && pack_root_decode(buffer_slice(&root), &info) == 0)
		read_addresses(file, info.map, clean);
	free(info.members);
}

static void seed_pack(struct seeds *seeds)
{
	harvest_stores(seeds, STORE_AGED, &(enum file_kind){ FILE_PACK });
}

static bool run_pack(struct slice input)
{
	return run_alone(input, FILE_PACK, read_pack);
}

DEFINE_TARGET(log, log, PLAIN);
DEFINE_TARGET(manifest, manifest, PLAIN);
DEFINE_TARGET(store, store, PLAIN);
DEFINE_TARGET(table, table, PLAIN);
DEFINE_TARGET(pack, pack, PLAIN);
DEFINE_TARGET(encrypted_log, log, NULL_CIPHER);
DEFINE_TARGET(encrypted_manifest, manifest, NULL_CIPHER);
DEFINE_TARGET(encrypted_store, store, NULL_CIPHER);
DEFINE_TARGET(encrypted_table, table, NULL_CIPHER);
DEFINE_TARGET(encrypted_pack, pack, NULL_CIPHER);
DEFINE_TARGET(forged_store, store, REAL_CIPHER);
