#include "env/assistant.h"

#include "base/lock.h"
#include "base/thread.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

/* It lives on the stack of the caller that offers it. */
struct task {
	void (*work)(void *half);
	void *half;
	bool begun, done;
};

struct assistant {
	mutex_t mutex;
	pthread_cond_t offered, finished;
	struct task *task GUARDED_BY(mutex); /* on offer or under way */
	pthread_t thread GUARDED_BY(mutex);
	bool started GUARDED_BY(mutex);
	bool stopping GUARDED_BY(mutex);
};

int assistant_new(struct assistant **ret)
{
	struct assistant *assistant = calloc(1, sizeof(*assistant));

	if (!assistant)
		return -ENOMEM;

	pthread_mutex_init(&assistant->mutex, NULL);
	pthread_cond_init(&assistant->offered, NULL);
	pthread_cond_init(&assistant->finished, NULL);
	*ret = assistant;
	return 0;
}

UNSHARED void assistant_free(struct assistant *assistant)
{
	mutex_lock(&assistant->mutex);
	assistant->stopping = true;
	mutex_unlock(&assistant->mutex);
	pthread_cond_signal(&assistant->offered);
	if (assistant->started)
		pthread_join(assistant->thread, NULL);

	pthread_cond_destroy(&assistant->finished);
	pthread_cond_destroy(&assistant->offered);
	pthread_mutex_destroy(&assistant->mutex);
	free(assistant);
}

static void run_task(struct assistant *assistant, struct task *task) REQUIRES(assistant->mutex)
{
	task->begun = true;
	mutex_unlock(&assistant->mutex);
	task->work(task->half);
	mutex_lock(&assistant->mutex);
	task->done = true;
	assistant->task = NULL;
	pthread_cond_broadcast(&assistant->finished);
}

static void *assist(void *argument)
{
	struct assistant *assistant = argument;
	WITH_MUTEX(&assistant->mutex);

	while (!assistant->stopping) {
		if (assistant->task)
			run_task(assistant, assistant->task);
		else
			pthread_cond_wait(&assistant->offered, &assistant->mutex);
	}
	return NULL;
}

static bool offer(struct assistant *assistant, struct task *task)
{
	bool taken;

	mutex_lock(&assistant->mutex);
	if (!assistant->started)
		assistant->started = quiet_thread_start(&assistant->thread, assist, assistant,
							"lsm-assist") == 0;
	taken = assistant->started && !assistant->task;
	if (taken)
		assistant->task = task;
	mutex_unlock(&assistant->mutex);

	if (taken)
		pthread_cond_signal(&assistant->offered);
	return taken;
}

/* Waits for a task that has begun, and withdraws any other. Returns whether it is done. */
static bool collect(struct assistant *assistant, const struct task *task)
{
	WITH_MUTEX(&assistant->mutex);

	if (!task->begun)
		assistant->task = NULL;
	while (task->begun && !task->done)
		pthread_cond_wait(&assistant->finished, &assistant->mutex);
	return task->done;
}

void assistant_share(struct assistant *assistant, void (*work)(void *half), void *first,
		     void *second)
{
	struct task task = { .work = work, .half = second };
	bool offered = assistant && offer(assistant, &task);

	work(first);
	if (!offered || !collect(assistant, &task))
		work(second);
}
