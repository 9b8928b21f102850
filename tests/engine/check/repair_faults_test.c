/* A repair that is cut short, by power loss, a failed call or lack of memory, is run again. */
#include "fixture.h"
#include "support/alloc_faults.h"

struct patient {
	struct world *world;
	struct file_name damaged[4];
	struct losses losses; /* after a repair that nothing disturbs */
	uint64_t sequence;
};

static void patient_release(struct patient *patient)
{
	world_free(patient->world);
}

static struct losses read_back(const struct patient *patient, struct lsm_storage *storage,
			       uint64_t *sequence)
{
	struct lsm *db = open_read_only(storage, false);
	struct losses losses = world_compare(patient->world, db, true);

	*sequence = lsm_sequence(db);
	assert_ok(lsm_close(db));
	return losses;
}

/* Damage to a table, a pack, the log and one copy of the manifest, or all of the other too. */
static struct patient patient_new(bool without_manifest)
{
	struct patient patient = { .world = world_crashed(1) };
	struct lsm_storage *storage = patient.world->storage;
	STORAGE healed = NULL;

	patient.damaged[0] = file_at(storage, FILE_TABLE, 1);
	patient.damaged[1] = file_at(storage, FILE_PACK, 0);
	patient.damaged[2] = file_at(storage, FILE_SEGMENT, -1);
	patient.damaged[3] = file_name_of(FILE_MANIFEST, 1);
	for (size_t i = 0; i < ARRAY_SIZE(patient.damaged); i++)
		assert_ok(memory_storage_flip(storage, patient.damaged[i].text,
					      FILE_HEADER_SIZE + 15, 1));
	if (without_manifest)
		remove_file(storage, "MANIFEST");

	healed = copy_of(storage);
	repair(healed);
	patient.losses = read_back(&patient, healed, &patient.sequence);
	assert_true(patient.losses.keys > 0);
	return patient;
}

static void assert_heals(const struct patient *patient, struct lsm_storage *storage)
{
	struct losses losses;
	uint64_t sequence;

	repair(storage);
	losses = read_back(patient, storage, &sequence);
	assert_memory_equal(losses.lost, patient->losses.lost, sizeof(losses.lost));
	assert_int_equal(losses.value_bytes, patient->losses.value_bytes);
	assert_int_equal(sequence, patient->sequence);
	for (size_t i = 0; i < ARRAY_SIZE(patient->damaged); i++)
		assert_true(
			is_set_aside(storage, patient->world->storage, patient->damaged[i].text));
}

static int try_repair(struct lsm_storage *storage)
{
	struct lsm_options options = options_on(storage);

	return lsm_repair(NULL, &options, NULL, NULL, NULL);
}

struct outage {
	const struct patient *patient;
	struct lsm_storage *storage;
	unsigned count;
};

/* Calls that only read leave the same states as the one before them. */
static void lose_power(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct outage *outage = context;

	for (uint64_t seed = 0;
	     seed < test_setting("LSM_SEEDS", 1) && call->kind & (CALLS_CHANGING | CALLS_SYNCING);
	     seed++) {
		STORAGE image =
			memory_image(outage->storage, CRASH_RANDOM, call->index << 16 | seed);

		assert_heals(outage->patient, image);
		outage->count++;
	}
}

static void power_loss_at_any_call_changes_nothing_of_the_outcome(void **state)
{
	for (int without_manifest = 0; without_manifest < 2; without_manifest++) {
		CLEANUP(patient_release) struct patient patient = patient_new(without_manifest);
		STORAGE storage = copy_of(patient.world->storage);
		STORAGE synced = NULL;
		struct outage outage = { &patient, storage, 0 };

		memory_storage_set_hook(storage, lose_power, &outage);
		assert_ok(try_repair(storage));
		print_message("%u crash states\n", outage.count);
		assert_true(outage.count > 50);

		synced = memory_image(storage, CRASH_DROP_ALL, 0);
		assert_int_equal(repair(synced).count, 0);
	}
}

static void a_failed_write_leaves_a_store_that_can_be_repaired(void **state)
{
	CLEANUP(patient_release) struct patient patient = patient_new(true);
	uint64_t stride = test_setting("LSM_STRIDE", 3);

	for (uint64_t after = 0, strikes = 1; strikes > 0; after += stride) {
		STORAGE storage = copy_of(patient.world->storage);
		struct memory_fault fault = {
			.kinds = CALLS_CHANGING | CALLS_SYNCING,
			.after = after,
			.persistent = after % 4 < 2,
			.outcome = { .error = after % 2 ? -EIO : -ENOSPC, .landing = LANDS_HALF },
		};
		int r;

		memory_storage_set_fault(storage, &fault);
		r = try_repair(storage);
		strikes = memory_storage_strikes(storage);
		memory_storage_set_fault(storage, NULL);
		assert_true(r < 0 || verify(storage, false).verified.errors == 0);
		assert_heals(&patient, storage);
	}
}

static void lack_of_memory_is_never_taken_for_damage(void **state)
{
	CLEANUP(patient_release) struct patient patient = patient_new(true);
	uint64_t stride = test_setting("LSM_STRIDE", 67);

	for (uint64_t after = 0, strikes = 1; strikes > 0; after += stride) {
		STORAGE storage = copy_of(patient.world->storage);
		int r;

		memory_storage_set_guard(storage, alloc_faults_pause, alloc_faults_resume);
		alloc_faults_arm(after, false);
		r = try_repair(storage);
		strikes = alloc_faults_disarm();
		assert_true(r == 0 || r == -ENOMEM);
		assert_heals(&patient, storage);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(power_loss_at_any_call_changes_nothing_of_the_outcome),
		cmocka_unit_test(a_failed_write_leaves_a_store_that_can_be_repaired),
		cmocka_unit_test(lack_of_memory_is_never_taken_for_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
