/* Flips one byte at a time, at random places of a store. */
#include "fixture.h"
#include "log/record.h"
#include "table/block_io.h"

struct place {
	enum file_kind kind;
	struct file_name file;
	uint64_t offset, size;
};

/* By file first, or nearly every flip would land in a large value. */
static struct place choose(struct lsm_storage *storage, struct random *random)
{
	static const enum file_kind kinds[] = { FILE_TABLE,   FILE_TABLE,   FILE_TABLE,
						FILE_SEGMENT, FILE_SEGMENT, FILE_SEGMENT,
						FILE_PACK,    FILE_MANIFEST };
	struct place place = { .kind = kinds[random_below(random, ARRAY_SIZE(kinds))] };

	if (place.kind == FILE_MANIFEST)
		place.file = file_name_of(place.kind, random_below(random, 2));
	else
		place.file = file_at(storage, place.kind,
				     (int)random_below(random, file_count(storage, place.kind)));

	place.size = (uint64_t)memory_size_of(storage, place.file.text);
	place.offset =
		random_below(random, random_one_in(random, 4) ? MIN(place.size, 160) : place.size);
	if (random_one_in(random, 2))
		place.offset = place.size - 1 - place.offset;
	return place;
}

static bool is_metadata(struct lsm_storage *sound, const struct place *place)
{
	switch (place->kind) {
	case FILE_PACK:
		return place->offset < FILE_HEADER_SIZE ||
		       (int64_t)place->offset >=
			       block_offset(sound, place->file.text, BLOCK_ADDRESS_PAGE, 0);
	case FILE_MANIFEST:
		return place->offset <
		       place->size - SYNC_MARKER_SIZE - (test_key_if(false) ? RECORD_MAC_SIZE : 0);
	default:
		return place->kind == FILE_TABLE;
	}
}

static void assert_named(const struct losses *losses, const struct findings *findings)
{
	for (unsigned tree = 0; tree < TREES; tree++)
		for (unsigned key = 0; key < KEYS; key++)
			assert_true(findings->named[tree][key] || !losses->lost[tree][key]);
}

/* Returns whether the byte was dead. */
static bool try_flip(const struct world *world, const struct place *place, uint8_t mask, bool mend)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = copy_of(world->storage);
	struct lsm_options options = options_on(storage);
	struct losses losses = { 0 };
	struct findings found;
	struct lsm *db = NULL;
	bool dead;
	int r;

	assert_ok(memory_storage_flip(storage, place->file.text, place->offset, mask));
	found = verify(storage, false);

	options.read_only = true;
	r = lsm_open(NULL, &options, &db, NULL);
	assert_int_equal(r, found.verified.opens ? 0 : -EUCLEAN);
	if (r == 0)
		losses = world_compare(world, db, false);
	assert_ok(lsm_close(db));
	assert_named(&losses, &found);

	dead = r == 0 && lost_nothing(losses) && !is_metadata(world->storage, place);
	assert_true(dead || found.verified.errors > 0);
	if (options.key && found.verified.errors > 0)
		assert_true(verify_without_key(storage).verified.errors > 0);
	if (found.verified.errors > 0 && mend) {
		CLEANUP(storage_freep) struct lsm_storage *before = copy_of(storage);

		found = repair(storage);
		losses = world_compare_stored(world, storage, found.repaired.reverted > 0);
		assert_named(&losses, &found);
		assert_true(is_set_aside(storage, before, place->file.text));
	}
	return dead;
}

static void a_flipped_byte_is_never_read_and_is_reported_unless_dead(void **state)
{
	uint64_t seed = test_setting("LSM_SEED", 1), flips = test_setting("LSMFS_FLIPS", 1000);
	CLEANUP(world_freep) struct world *world = world_crashed(seed);
	struct random random = { seed };
	uint64_t dead = 0;

	assert_true(file_count(world->storage, FILE_PACK) > 0);
	for (uint64_t i = 0; i < flips; i++) {
		struct place place = choose(world->storage, &random);
		uint8_t mask = (uint8_t)(1 + random_below(&random, 255));

		if (test_setting("LSM_VERBOSE", 0))
			print_message("flip %ju: %s at %ju\n", (uintmax_t)i, place.file.text,
				      (uintmax_t)place.offset);
		dead += try_flip(world, &place, mask, flips > 1000 || i % 3 == 0);
	}
	print_message("seed %ju: %ju flips, %ju of dead bytes\n", (uintmax_t)seed, (uintmax_t)flips,
		      (uintmax_t)dead);
	assert_true(dead > 0 && dead < flips / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flipped_byte_is_never_read_and_is_reported_unless_dead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
