#include "env/assistant.h"
#include "support/memory_fixture.h"

#include <pthread.h>
#include <semaphore.h>

#define CALLERS 4
#define ROUNDS 2000

struct half {
	sem_t *posts, *awaits; /* in that order, where they are not NULL */
	pthread_t thread;
	unsigned runs;
};

static void run_half(void *argument)
{
	struct half *half = argument;

	if (half->posts)
		sem_post(half->posts);
	if (half->awaits)
		sem_wait(half->awaits);
	half->thread = pthread_self();
	half->runs++;
}

static bool ran_here_once(const struct half *half)
{
	return half->runs == 1 && pthread_equal(half->thread, pthread_self());
}

static void without_an_assistant_the_caller_does_both(void **state)
{
	struct half first = { 0 }, second = { 0 };

	assistant_share(NULL, run_half, &first, &second);
	assert_true(ran_here_once(&first) && ran_here_once(&second));
}

/* A caller whose second half is held on the assistant's thread. */
struct held_caller {
	struct assistant *assistant;
	sem_t second_began, first_ended, release;
	struct half first, second;
};

static void run_held_half(void *argument)
{
	struct half *half = argument;

	run_half(half);
	if (!half->posts)
		sem_post(&container_of(half, struct held_caller, first)->first_ended);
}

static void *call_and_be_held(void *argument)
{
	struct held_caller *held = argument;

	held->first.awaits = held->second.posts = &held->second_began;
	held->second.awaits = &held->release;
	assistant_share(held->assistant, run_held_half, &held->first, &held->second);
	return held->second.runs == 1 ? held : NULL;
}

static void a_caller_waits_for_its_own_half_and_for_no_other(void **state)
{
	struct held_caller held = { 0 };
	struct half first = { 0 }, second = { 0 };
	pthread_t caller;
	void *result;

	sem_init(&held.second_began, 0, 0);
	sem_init(&held.first_ended, 0, 0);
	sem_init(&held.release, 0, 0);
	assert_ok(assistant_new(&held.assistant));
	assert_ok(pthread_create(&caller, NULL, call_and_be_held, &held));
	sem_wait(&held.first_ended);

	assistant_share(held.assistant, run_half, &first, &second);
	assert_true(ran_here_once(&first) && ran_here_once(&second));

	sem_post(&held.release);
	assert_ok(pthread_join(caller, &result));
	assert_non_null(result);
	assert_false(pthread_equal(held.first.thread, held.second.thread));
	assistant_free(held.assistant);
}

static void *call_often(void *assistant)
{
	struct half first = { 0 }, second = { 0 };

	for (unsigned round = 1; round <= ROUNDS; round++) {
		assistant_share(assistant, run_half, &first, &second);
		if (first.runs != round || second.runs != round)
			return NULL;
	}
	return assistant;
}

static void every_half_of_many_callers_is_done_once(void **state)
{
	struct assistant *assistant;
	pthread_t callers[CALLERS];

	assert_ok(assistant_new(&assistant));
	for (size_t i = 0; i < CALLERS; i++)
		assert_ok(pthread_create(&callers[i], NULL, call_often, assistant));
	for (size_t i = 0; i < CALLERS; i++) {
		void *result;

		assert_ok(pthread_join(callers[i], &result));
		assert_non_null(result);
	}
	assistant_free(assistant);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_an_assistant_the_caller_does_both),
		cmocka_unit_test(a_caller_waits_for_its_own_half_and_for_no_other),
		cmocka_unit_test(every_half_of_many_callers_is_done_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
