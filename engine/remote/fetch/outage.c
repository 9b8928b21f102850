#include "remote/fetch/outage.h"

#include "base/deadline.h"
#include "base/thread.h"

#include <stdio.h>

/* Long enough for a distant server's handshake and answer. */
#define PATIENCE_NS (500 * NS_PER_MS)
/* A `manual` store then spends at most a fifth of its time on a server that is down. */
#define REST_FACTOR 4

UNSHARED void outage_init(struct outage *outage, const struct env *env)
{
	*outage = (struct outage){ .env = env };
	pthread_mutex_init(&outage->mutex, NULL);
	cond_init_monotonic(&outage->changed);
}

void outage_cancel(struct outage *outage)
{
	WITH_MUTEX(&outage->mutex);
	if (outage->probed)
		outage->probed->ops->cancel(outage->probed);
}

UNSHARED void outage_release(struct outage *outage)
{
	if (outage->has_thread)
		pthread_join(outage->thread, NULL);
	pthread_cond_destroy(&outage->changed);
	pthread_mutex_destroy(&outage->mutex);
}

static void note(struct outage *outage, int result, const struct lsm_error *cause)
	REQUIRES(outage->mutex)
{
	outage->is_down = result == -EHOSTUNREACH;
	if (outage->is_down)
		outage->cause = *cause;
	pthread_cond_broadcast(&outage->changed);
}

int outage_note(struct outage *outage, int result, const struct lsm_error *cause)
{
	uint64_t now_ns = env_now_ns(outage->env);

	WITH_MUTEX(&outage->mutex);
	note(outage, result, cause);
	if (outage->is_down && outage->admitted_ns > 0)
		outage->rest_until_ns = now_ns + REST_FACTOR * (now_ns - outage->admitted_ns);
	outage->admitted_ns = 0;
	return result;
}

static void *probe(void *argument)
{
	struct outage *outage = argument;
	struct lsm_error cause = { "" };
	struct lsm_objects *objects;
	struct object_name name;
	uint8_t byte;
	int r;

	mutex_lock(&outage->mutex);
	objects = outage->probed;
	name = outage->probe_name;
	mutex_unlock(&outage->mutex);

	r = objects->ops->read(objects, name.text, 0, &byte, 1, &cause);

	WITH_MUTEX(&outage->mutex);
	outage->probed = NULL;
	/* A request that has worked meanwhile is the later news. */
	note(outage, outage->is_down ? r : 0, &cause);
	return NULL;
}

static int start_probe(struct outage *outage, struct lsm_objects *objects, const char *name)
	REQUIRES(outage->mutex)
{
	int r;

	/* The last one has let go of the mutex for good. */
	if (outage->has_thread)
		pthread_join(outage->thread, NULL);

	snprintf(outage->probe_name.text, sizeof(outage->probe_name.text), "%s", name);
	outage->probe_patience = real_time_after(PATIENCE_NS);
	r = quiet_thread_start(&outage->thread, probe, outage, "lsm-probe");
	outage->has_thread = r == 0;
	outage->probed = r == 0 ? objects : NULL;
	return r;
}

static bool admit_by_probe(struct outage *outage, struct lsm_objects *objects, const char *name)
	REQUIRES(outage->mutex)
{
	struct timespec patience;

	/* Without a thread, the request itself has to find out. */
	if (outage->is_down && !outage->probed && start_probe(outage, objects, name) < 0)
		return true;

	patience = outage->probe_patience;
	while (outage->is_down && outage->probed &&
	       pthread_cond_timedwait(&outage->changed, &outage->mutex, &patience) == 0)
		continue;
	return !outage->is_down;
}

static bool admit_by_clock(struct outage *outage, uint64_t now_ns) REQUIRES(outage->mutex)
{
	if (outage->is_down && now_ns < outage->rest_until_ns)
		return false;

	outage->admitted_ns = now_ns;
	return true;
}

int outage_admit(struct outage *outage, struct lsm_objects *objects, const char *name,
		 struct lsm_error *error)
{
	uint64_t now_ns = env_now_ns(outage->env);

	WITH_MUTEX(&outage->mutex);
	if (outage->env->options.manual ? admit_by_clock(outage, now_ns)
					: admit_by_probe(outage, objects, name))
		return 0;
	return error_set(error, -EHOSTUNREACH, "%s", outage->cause.message);
}

int outage_read(struct outage *outage, struct lsm_objects *objects, const struct object_ref *object,
		uint64_t offset, void *buffer, size_t size, struct lsm_error *error)
{
	struct object_name name = object_name_of(object);
	int r = outage_admit(outage, objects, name.text, error);

	if (r < 0)
		return r;

	r = objects->ops->read(objects, name.text, offset, buffer, size, error);
	return outage_note(outage, r, error);
}
