/* When one thread may serve a caller alone, and that it is relieved. */
#include "session/solo.h"
#include "support/test.h"

#include <linux/fuse.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct fixture {
	struct solo solo;
	sem_t stuck;
};

struct request {
	struct fuse_in_header header;
	struct fuse_read_in read;
};

static void note_stuck(void *context)
{
	sem_post(context);
}

static int setup(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));

	assert_non_null(f);
	sem_init(&f->stuck, 0, 0);
	return solo_start(&f->solo, note_stuck, &f->stuck);
}

static int teardown(void **state)
{
	struct fixture *f = *state;

	solo_stop(&f->solo);
	free(f);
	return 0;
}

static struct request request_of(uint32_t opcode, uint32_t pid, uint32_t size)
{
	return (struct request){
		.header = { .len = sizeof(struct request), .opcode = opcode, .pid = pid },
		.read.size = size,
	};
}

static bool admit(struct solo *solo, struct request request)
{
	return solo_admit(solo, (const uint8_t *)&request);
}

/* How many lookups of one caller are refused before the first is admitted. */
static unsigned warm_up(struct solo *solo)
{
	unsigned refused = 0;

	while (!admit(solo, request_of(FUSE_LOOKUP, 7, 0)))
		assert_true(++refused < 1000);
	return refused;
}

static void only_one_callers_small_requests_are_admitted(void **state)
{
	struct solo *solo = &((struct fixture *)*state)->solo;

	assert_in_range(warm_up(solo), 8, 32);
	assert_true(admit(solo, request_of(FUSE_FORGET, 0, 0)));
	assert_true(admit(solo, request_of(FUSE_READ, 7, 4096)));
	assert_false(admit(solo, request_of(FUSE_READ, 7, 128 * 1024)));
	assert_in_range(warm_up(solo), 8, 32);

	for (uint32_t i = 0; i < 100; i++)
		assert_false(admit(solo, request_of(FUSE_LOOKUP, 8 + i % 2, 0)));
}

static void nothing_is_admitted_without_a_watchdog(void **state)
{
	struct solo solo = { 0 };

	for (int i = 0; i < 100; i++)
		assert_false(admit(&solo, request_of(FUSE_LOOKUP, 7, 0)));
}

static void polling_in_vain_or_behind_a_queue_is_given_up(void **state)
{
	struct solo *solo = &((struct fixture *)*state)->solo;
	struct request request = request_of(FUSE_LOOKUP, 7, 0);

	for (unsigned queued = 0; queued < 2; queued++) {
		int connection = eventfd(queued, EFD_CLOEXEC);

		assert_true(connection >= 0);
		warm_up(solo);
		for (int polls = 0; admit(solo, request); polls++) {
			assert_true(polls < 16);
			solo_poll(solo, connection, (const uint8_t *)&request);
		}
		assert_true(warm_up(solo) > 100);
		close(connection);
	}
}

static void the_watchdog_answers_every_request_that_lingers(void **state)
{
	struct fixture *f = *state;

	for (int i = 0; i < 20; i++) {
		solo_watch(&f->solo);
		assert_ok(sem_wait(&f->stuck));
		assert_int_equal(sem_trywait(&f->stuck), -1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(only_one_callers_small_requests_are_admitted, setup,
						teardown),
		cmocka_unit_test(nothing_is_admitted_without_a_watchdog),
		cmocka_unit_test_setup_teardown(polling_in_vain_or_behind_a_queue_is_given_up,
						setup, teardown),
		cmocka_unit_test_setup_teardown(the_watchdog_answers_every_request_that_lingers,
						setup, teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
