#include "base/lock.h"
#include "support/test.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

struct holder {
	mutex_t mutex;
	useconds_t hold_us;
	atomic_bool has_begun, has_ended;
};

static void *hold(void *argument)
{
	struct holder *holder = argument;

	WITH_MUTEX(&holder->mutex);
	holder->has_begun = true;
	if (holder->hold_us > 0)
		usleep(holder->hold_us);
	holder->has_ended = true;
	return NULL;
}

/* Holds that end within the spin, and long after it. */
static void an_urgent_caller_still_waits_for_the_holder(void **state)
{
	for (useconds_t i = 0; i < 40; i++) {
		struct holder holder = { PTHREAD_MUTEX_INITIALIZER, .hold_us = i % 2 * 2000 };
		pthread_t thread;

		assert_int_equal(pthread_create(&thread, NULL, hold, &holder), 0);
		while (!holder.has_begun)
			sched_yield();

		mutex_lock_urgently(&holder.mutex);
		assert_true(holder.has_ended);
		assert_int_equal(pthread_mutex_trylock(&holder.mutex), EBUSY);
		mutex_unlock(&holder.mutex);
		assert_int_equal(pthread_join(thread, NULL), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_urgent_caller_still_waits_for_the_holder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
