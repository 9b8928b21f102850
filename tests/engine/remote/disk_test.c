/* Pushes to a directory whose disk loses power, is pulled out, fills up or is swapped. */
#include "disk.h"

#include "directory/replace.h"
#include "harm.h"

#define OLD_STEPS 12
#define NEW_STEPS 24

static int push_to(struct site *site, struct port *port, bool takeover)
{
	struct lsm_transfer_options options = site->remote.transfer;

	options.takeover = takeover;
	return lsm_push(site->db, port->client, &options, NULL, NULL, &site->result, &site->error);
}

/* Of the store that a pull gives, which must be sound. */
static uint64_t steps_on(struct server *server, struct lsm_storage *disk)
{
	SITE *site = site_new(server, NULL);
	PORT(port, disk);
	uint64_t steps = 0;

	if (lsm_pull(port.client, NULL, &site->options, NULL, NULL, &site->error) < 0)
		fail_msg("%s", site->error.message);
	site->options.create = false;
	site->options.read_only = true;
	assert_ok(site_open(site));
	assert_string_equal(judge_store(site->db, &steps) ?: "sound", "sound");
	return steps;
}

struct census {
	size_t drafts, objects;
};

static int count_file(void *context, const char *name)
{
	struct census *census = context;

	census->drafts += is_draft(name);
	census->objects += strncmp(name, "files.", strlen("files.")) == 0;
	return 0;
}

static struct census census_of(struct lsm_storage *disk)
{
	struct census census = { 0 };

	assert_ok(storage_list(disk, count_file, &census));
	return census;
}

/* One that has pushed OLD_STEPS, and whose next push of NEW_STEPS also deletes objects. */
static struct site *site_with_news(struct server *server, struct port *port)
{
	struct site *site = site_started(server, 0);

	site->remote.transfer.grace_s = 0;
	site_write(site, OLD_STEPS);
	assert_ok(push_to(site, port, false));
	site_write(site, NEW_STEPS - OLD_STEPS);
	assert_ok(lsm_compact(site->db));
	return site;
}

/* ---- Power loss ---- */

static const char *const head_files[] = { HEAD_FILE, HEAD_COPY_FILE };

struct outage {
	struct server *server;
	struct lsm_storage *disk;
	uint64_t seed, newest;
	unsigned torn_renames;
};

static void judge_image(struct outage *outage, struct lsm_storage *image)
{
	uint64_t steps = steps_on(outage->server, image);

	assert_true(steps == OLD_STEPS || steps == NEW_STEPS);
	outage->newest = MAX(outage->newest, steps);
}

static bool differs(struct lsm_storage *a, struct lsm_storage *b, const char *name)
{
	CLEANUP(buffer_release) struct buffer left = { 0 };
	CLEANUP(buffer_release) struct buffer right = { 0 };

	return memory_storage_get(a, name, &left) != memory_storage_get(b, name, &right) ||
	       !slice_equal(buffer_slice(&left), buffer_slice(&right));
}

/* As on FAT: a name whose rename is not synced may lead nowhere, or to other bytes. */
static void tear_renames(struct outage *outage)
{
	DISK *image = memory_image(outage->disk, CRASH_DROP_ALL, 0);
	bool torn = false;

	for (size_t i = 0; i < ARRAY_SIZE(head_files); i++) {
		if (!differs(outage->disk, image, head_files[i]))
			continue;

		torn = true;
		assert_ok(memory_storage_put(image, head_files[i], slice_of_string("other bytes")));
		if (outage->torn_renames++ % 2 == outage->seed % 2)
			assert_ok(storage_remove(image, head_files[i]));
	}
	if (torn)
		judge_image(outage, image);
}

static void lose_power(void *context, const struct memory_call *call,
		       struct memory_outcome *outcome)
{
	struct outage *outage = context;

	if (call->kind & (CALLS_CHANGING | CALLS_SYNCING)) {
		DISK *image =
			memory_image(outage->disk, CRASH_RANDOM, outage->seed << 20 | call->index);

		judge_image(outage, image);
		tear_renames(outage);
	}
}

/* Some seeds start from what an earlier loss may have left: only one of the head's files. */
static void a_power_loss_leaves_the_old_push_or_the_new(void **state)
{
	uint64_t seeds = strtoull(getenv("LSM_SEEDS") ?: "3", NULL, 10);

	for (uint64_t seed = 0; seed < seeds; seed++) {
		DISK *disk = disk_new();
		PORT(port, disk);
		SITE *site = site_with_news(*state, &port);
		struct outage outage = { *state, disk, .seed = seed };
		DISK *after = NULL;

		if (seed % 3 < ARRAY_SIZE(head_files))
			assert_ok(storage_remove(disk, head_files[seed % 3]) ?: storage_sync(disk));
		memory_storage_set_hook(disk, lose_power, &outage);
		assert_ok(push_to(site, &port, false));
		memory_storage_set_hook(disk, NULL, NULL);
		assert_true(site->result.deleted_objects > 0 && outage.torn_renames >= 2);
		assert_int_equal(outage.newest, NEW_STEPS);

		after = memory_image(disk, CRASH_DROP_ALL, 0);
		assert_int_equal(steps_on(*state, after), NEW_STEPS);
	}
}

static void either_file_of_the_head_can_rot(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(head_files); i++) {
		DISK *disk = disk_new();
		PORT(port, disk);
		SITE *site = site_with_news(*state, &port);

		assert_ok(push_to(site, &port, false));
		assert_ok(memory_storage_flip(disk, head_files[i], 40, 1));
		assert_int_equal(steps_on(*state, disk), NEW_STEPS);

		site_write(site, 1);
		assert_ok(push_to(site, &port, false));
		assert_ok(memory_storage_flip(disk, head_files[1 - i], 40, 1));
		assert_int_equal(steps_on(*state, disk), NEW_STEPS + 1);
	}
}

/* ---- Damage ---- */

static void a_push_with_no_news_mends_either_file_of_the_head(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_with_news(*state, &port);

	assert_ok(push_to(site, &port, false));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(head_files); i++) {
		assert_ok(i < 2 ? memory_storage_flip(disk, head_files[i], 40, 1)
				: storage_remove(disk, head_files[i % 2]));
		assert_ok(push_to(site, &port, false));
		assert_true(site->result.committed);
		assert_int_equal(head_needs_copying(disk), 0);
	}
	assert_ok(push_to(site, &port, false));
	assert_false(site->result.committed);
}

struct bad_sector {
	struct server_name file;
	uint64_t offset;
	unsigned failures; /* that are left */
	bool recurs;       /* in the file that replaces this one */
};

static void fail_sector(void *context, const struct memory_call *call,
			struct memory_outcome *outcome)
{
	struct bad_sector *bad = context;

	if (call->kind == CALL_READ && strcmp(call->name, bad->file.text) == 0 &&
	    bad->failures > 0 && call->offset <= bad->offset &&
	    bad->offset < call->offset + call->size) {
		outcome->error = -EIO;
		bad->failures--;
	}
	if (call->kind == CALL_SYNC && strcmp(call->name, bad->file.text) == 0 && !bad->recurs)
		bad->failures = 0;
}

static void a_bad_sector_in_the_head_costs_nothing(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(head_files); i++) {
		DISK *disk = disk_new();
		PORT(port, disk);
		SITE *site = site_with_news(*state, &port);
		struct bad_sector bad = { .failures = UINT32_MAX };

		snprintf(bad.file.text, sizeof(bad.file.text), "%s", head_files[i]);
		memory_storage_set_hook(disk, fail_sector, &bad);
		assert_int_equal(steps_on(*state, disk), OLD_STEPS);
		assert_ok(push_to(site, &port, false));
		assert_int_equal(steps_on(*state, disk), NEW_STEPS);
		assert_int_equal(bad.failures, 0);
	}
}

static void a_head_that_cannot_be_read_back_commits_nothing(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_with_news(*state, &port);
	struct bad_sector bad = { { HEAD_FILE }, .failures = UINT32_MAX, .recurs = true };

	memory_storage_set_hook(disk, fail_sector, &bad);
	assert_int_equal(push_to(site, &port, false), -EHOSTUNREACH);
	assert_int_equal(steps_on(*state, disk), OLD_STEPS);
}

/* Open, with all of it on the disk, which it reads from and pushes to by hand. */
static struct site *site_on_disk(struct server *server, struct port *port)
{
	struct site *site = site_new(server, NULL);

	site->remote.objects = port->client;
	site->options.remote = &site->remote;
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	assert_ok(push_to(site, port, false));
	return site;
}

struct holder {
	struct lsm_storage *disk;
	struct buffer wanted;
	struct server_name found;
};

static int note_holder(void *context, const char *name)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct holder *holder = context;

	assert_ok(memory_storage_get(holder->disk, name, &bytes));
	if (slice_equal(buffer_slice(&bytes), buffer_slice(&holder->wanted)))
		snprintf(holder->found.text, sizeof(holder->found.text), "%s", name);
	return 0;
}

/* The file of the disk that has the same bytes as this one of the store. */
static struct server_name holder_of(struct site *site, const char *name, struct lsm_storage *disk)
{
	struct holder holder = { .disk = disk };

	assert_ok(memory_storage_get(site->storage, name, &holder.wanted));
	assert_ok(storage_list(disk, note_holder, &holder));
	buffer_release(&holder.wanted);
	assert_string_not_equal(holder.found.text, "");
	return holder.found;
}

static void a_bad_sector_is_damage_to_its_own_bytes_and_a_passing_error_is_none(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_on_disk(*state, &port);
	struct bad_sector bad = { holder_of(site, "000001.log", disk), 8 * KIB + 5, .failures = 2 };
	CLEANUP(buffer_release) struct buffer sound = { 0 };
	struct server_name object = bad.file;
	uint8_t bytes[16 * KIB];

	*strchr(object.text, '.') = '/';
	assert_ok(memory_storage_get(disk, bad.file.text, &sound));
	memory_storage_set_hook(disk, fail_sector, &bad);
	assert_ok(
		port.client->ops->read(port.client, object.text, 100, bytes, sizeof(bytes), NULL));
	assert_memory_equal(bytes, sound.data + 100, sizeof(bytes));

	bad.failures = UINT32_MAX;
	assert_ok(
		port.client->ops->read(port.client, object.text, 100, bytes, sizeof(bytes), NULL));
	assert_memory_equal(bytes, sound.data + 100, 8 * KIB - 100);
	assert_memory_not_equal(bytes + 8 * KIB - 100, sound.data + 8 * KIB, 4 * KIB);
	assert_memory_equal(bytes + 12 * KIB - 100, sound.data + 12 * KIB, 4 * KIB + 100);

	expect_text((struct lsm_error[]){ site_scrub(site, true).last },
		    "damaged, and is sent again");
}

static void evict_from_now_on(struct site *site)
{
	site_close(site);
	site_push_continuously(site, MIB);
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	assert_ok(site_wait(site));
	assert_true(site_status(site).evicted_files > 0);
}

static void a_file_is_not_evicted_in_favour_of_a_damaged_object(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_on_disk(*state, &port);
	struct sealed_files segments = sealed_files(site->storage, ".log");

	site_snapshot(site);
	for (size_t i = 0; i < 8; i++)
		flip_throughout(disk, holder_of(site, segments.names[i].text, disk).text);
	evict_from_now_on(site);
	assert_string_equal(name_ending(site->storage, ".evicted").text, "000001.log.evicted");
	expect_store(site->db, site->steps);
	assert_int_equal(steps_on(*state, disk), site->steps);
}

static void two_copies_that_are_both_damaged_are_both_kept(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_on_disk(*state, &port);

	site_snapshot(site);
	assert_ok(memory_storage_flip(disk, holder_of(site, "000001.log", disk).text, 10 * KIB, 1));
	assert_ok(memory_storage_flip(site->storage, "000001.log", 40 * KIB, 1));
	evict_from_now_on(site);
	assert_string_equal(name_ending(site->storage, ".evicted").text, "000002.log.evicted");
	expect_store(site->db, site->steps);
}

static void files_that_must_stay_do_not_keep_the_others_from_being_evicted(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_on_disk(*state, &port);
	struct sealed_files segments = sealed_files(site->storage, ".log");

	/* The older two thirds, which are more than has to go. */
	site_snapshot(site);
	for (size_t i = 0; i < segments.count * 2 / 3; i++) {
		const char *name = segments.names[i].text;
		uint64_t size = (uint64_t)memory_size_of(site->storage, name);

		assert_ok(memory_storage_flip(disk, holder_of(site, name, disk).text, size / 3, 1));
		assert_ok(memory_storage_flip(site->storage, name, size / 2, 1));
	}
	site_close(site);
	site_push_continuously(site, 2 * MIB);
	assert_ok(site_open(site));
	site_pass(site, 100);
	assert_true(site_status(site).evicted_files > 0);
}

struct swap {
	struct port *port;
	struct lsm_storage *other;
};

/* The call that replaces the head goes on with its own disk, and later ones find the other. */
static void swap_at_commit(void *context, const struct memory_call *call,
			   struct memory_outcome *outcome)
{
	struct swap *swap = context;

	if (call->kind == CALL_OPEN && strcmp(call->name, HEAD_COPY_FILE) == 0)
		swap->port->disk = swap->other;
}

/* The other disk is a copy of the first, made before that rotted, with or without its marker. */
static void nothing_is_evicted_on_the_word_of_another_disk(void **state)
{
	for (int is_clone = 0; is_clone < 2; is_clone++) {
		DISK *disk = disk_new();
		PORT(port, disk);
		SITE *site = site_on_disk(*state, &port);
		DISK *other = memory_image(disk, CRASH_KEEP_ALL, 0);
		struct swap swap = { &port, other };

		if (!is_clone)
			assert_ok(memory_storage_put(other, MARKER_NAME, slice_of_string("other")));
		flip_throughout(disk, holder_of(site, "000001.log", disk).text);
		site_close(site);
		site_push_continuously(site, 2 * MIB);
		assert_ok(site_open(site));
		memory_storage_set_hook(disk, swap_at_commit, &swap);
		site_pass(site, 0);
		assert_true(port.disk == other && site_status(site).commits > 0);
		assert_int_equal(site_status(site).evicted_files, 0);

		memory_storage_set_hook(disk, NULL, NULL);
		port.disk = disk;
		site_pass(site, 100);
		assert_true(site_status(site).evicted_files > 0);
		expect_store(site->db, site->steps);
	}
}

/* ---- A disk that goes away ---- */

static void a_disk_that_is_pulled_out_is_unreachable_and_the_next_push_tidies_up(void **state)
{
	DISK *first = disk_new();
	PORT(original, first);
	SITE *model = site_with_news(*state, &original);
	unsigned littered = 0;

	for (uint64_t step = 0;; step += 3) {
		/* FAT gives ENOENT for a directory that it cannot read. */
		struct memory_fault fault = { .after = step,
					      .persistent = true,
					      .outcome.error = step % 2 ? -EIO : -ENOENT };
		SITE *site = site_crashed(model, *state, CRASH_PROCESS, 0);
		DISK *disk = memory_image(first, CRASH_KEEP_ALL, 0);
		DISK *back = NULL;
		PORT(port, disk);
		int r;

		assert_ok(site_open(site));
		memory_storage_set_fault(disk, &fault);
		r = push_to(site, &port, false);
		if (memory_storage_strikes(disk) == 0)
			break;

		port.disk = back = memory_image(disk, CRASH_RANDOM, step);
		assert_true(r == -EHOSTUNREACH || r == 0);
		assert_true(steps_on(*state, back) >= (r == 0 ? NEW_STEPS : OLD_STEPS));
		littered += census_of(back).drafts > 0;

		site_write(site, 1);
		assert_ok(push_to(site, &port, false));
		assert_int_equal(steps_on(*state, back), NEW_STEPS + 1);
		assert_int_equal(census_of(back).drafts, 0);
		assert_int_equal(census_of(back).objects, site->result.files);
	}
	assert_true(littered > 0);
}

static void only_the_right_disk_takes_pushes_or_says_what_is_lost(void **state)
{
	DISK *own = disk_new();
	DISK *mount_point = memory_new();
	DISK *unused = disk_new();
	DISK *others = disk_new();
	struct lsm_storage *wrong[] = { NULL, mount_point, unused, others };
	PORT(port, own);
	PORT(other_port, others);
	SITE *other = site_with_news(*state, &other_port);
	SITE *site = site_new(*state, NULL);

	site_close(other);
	site->remote.objects = port.client;
	site_push_continuously(site, MIB);
	assert_ok(site_open(site));
	site_write(site, SITE_KEYS);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		uint64_t digest = wrong[i] ? memory_storage_digest(wrong[i]) : 0;

		assert_ok(site_wait(site));
		assert_true(site_status(site).evicted_files > 0);
		port.disk = wrong[i];
		site_write(site, 1);
		for (int round = 0; round < 2; round++) {
			site_pass(site, 100);
			assert_int_equal(site_status(site).error, -EHOSTUNREACH);
			assert_int_equal(read_all(site->db), -EREMOTEIO);
		}
		assert_int_equal(wrong[i] ? memory_storage_digest(wrong[i]) : 0, digest);

		port.disk = own;
		site_pass(site, 100);
		assert_true(site_status(site).current);
	}
	expect_store(site->db, site->steps);
	assert_int_equal(steps_on(*state, own), site->steps);
}

static void two_disks_take_turns_at_one_path(void **state)
{
	DISK *home = disk_new();
	DISK *office = disk_new();
	PORT(port, home);
	SITE *site = site_with_news(*state, &port);

	port.disk = office;
	assert_int_equal(push_to(site, &port, false), -EHOSTUNREACH);
	expect_text(&site->error, "mount the right disk");
	assert_ok(push_to(site, &port, true));

	/* More commits than a store remembers of one remote. */
	for (int i = 0; i < 20; i++) {
		site_write(site, 1);
		assert_ok(push_to(site, &port, false));
	}
	port.disk = home;
	assert_ok(push_to(site, &port, false));
	assert_int_equal(steps_on(*state, home), site->steps);
	assert_int_equal(steps_on(*state, office), site->steps);
}

static void a_store_that_evicts_waits_for_the_disk_that_has_its_files(void **state)
{
	DISK *home = disk_new();
	DISK *office = disk_new();
	PORT(port, office);
	SITE *site = site_on_disk(*state, &port);

	port.disk = home;
	assert_ok(push_to(site, &port, true));
	evict_from_now_on(site);
	site_close(site);

	port.disk = office;
	assert_ok(site_open(site));
	site_write(site, 1);
	site_pass(site, 100);
	expect_text((struct lsm_error[]){ site_status(site).cause }, "mount that one");
	assert_int_equal(steps_on(*state, office), SITE_KEYS);

	port.disk = home;
	site_pass(site, 100);
	assert_int_equal(steps_on(*state, home), site->steps);
}

/* ---- A full disk ---- */

static void a_push_that_cannot_fit_sends_nothing(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_with_news(*state, &port);
	uint64_t digest = memory_storage_digest(disk);

	memory_storage_set_limit(disk, memory_storage_used(disk) + 100 * KIB);
	assert_int_equal(push_to(site, &port, false), -ENOSPC);
	expect_text(&site->error, "the push needs");
	assert_int_equal(memory_storage_digest(disk), digest);
}

static void refuse_large_writes(void *left, const struct memory_call *call,
				struct memory_outcome *outcome)
{
	if (call->kind == CALL_WRITE && call->size > 16 * KIB && (*(int *)left)-- <= 0)
		*outcome = (struct memory_outcome){ -EDQUOT, LANDS_HALF, false };
}

static void a_push_that_runs_out_of_room_takes_back_what_it_sent(void **state)
{
	for (int is_first = 0; is_first < 2; is_first++) {
		DISK *disk = disk_new();
		PORT(port, disk);
		SITE *site = is_first ? site_started(*state, 0) : site_with_news(*state, &port);
		struct census before = census_of(disk);
		int left = 2;

		site_write(site, 50);
		memory_storage_set_hook(disk, refuse_large_writes, &left);
		assert_int_equal(push_to(site, &port, false), -ENOSPC);
		memory_storage_set_hook(disk, NULL, NULL);
		expect_text(&site->error, "quota");
		assert_int_equal(census_of(disk).drafts, 0);
		assert_int_equal(census_of(disk).objects, before.objects);
		assert_true(is_first || steps_on(*state, disk) == OLD_STEPS);

		assert_ok(push_to(site, &port, false));
		assert_int_equal(steps_on(*state, disk), site->steps);
	}
}

static void dead_objects_make_way_on_a_disk_with_no_byte_free(void **state)
{
	DISK *disk = disk_new();
	PORT(port, disk);
	SITE *site = site_started(*state, 0);

	for (int i = 0; i < 2; i++) {
		site_write(site, 3 * SITE_KEYS);
		assert_ok(lsm_compact(site->db));
		assert_ok(push_to(site, &port, false));
	}
	site_write(site, 1);
	memory_storage_set_limit(disk, memory_storage_used(disk));
	assert_int_equal(push_to(site, &port, false), -ENOSPC);

	site->remote.transfer.grace_s = 0;
	assert_ok(push_to(site, &port, false));
	assert_int_equal(steps_on(*state, disk), site->steps);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		server_test(a_power_loss_leaves_the_old_push_or_the_new),
		server_test(either_file_of_the_head_can_rot),
		server_test(a_push_with_no_news_mends_either_file_of_the_head),
		server_test(a_bad_sector_in_the_head_costs_nothing),
		server_test(a_head_that_cannot_be_read_back_commits_nothing),
		server_test(a_bad_sector_is_damage_to_its_own_bytes_and_a_passing_error_is_none),
		server_test(a_file_is_not_evicted_in_favour_of_a_damaged_object),
		server_test(two_copies_that_are_both_damaged_are_both_kept),
		server_test(files_that_must_stay_do_not_keep_the_others_from_being_evicted),
		server_test(nothing_is_evicted_on_the_word_of_another_disk),
		server_test(a_disk_that_is_pulled_out_is_unreachable_and_the_next_push_tidies_up),
		server_test(only_the_right_disk_takes_pushes_or_says_what_is_lost),
		server_test(two_disks_take_turns_at_one_path),
		server_test(a_store_that_evicts_waits_for_the_disk_that_has_its_files),
		server_test(a_push_that_cannot_fit_sends_nothing),
		server_test(a_push_that_runs_out_of_room_takes_back_what_it_sent),
		server_test(dead_objects_make_way_on_a_disk_with_no_byte_free),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
