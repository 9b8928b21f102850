#include "env/env.h"

#include "base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

uint64_t env_now_ns(const struct env *env)
{
	const struct lsm_environment *outside = &env->options.environment;

	return outside->monotonic_ns ? outside->monotonic_ns(outside->context)
				     : clock_ns(CLOCK_MONOTONIC);
}

uint64_t env_realtime_ns(const struct env *env)
{
	const struct lsm_environment *outside = &env->options.environment;

	return outside->realtime_ns ? outside->realtime_ns(outside->context)
				    : clock_ns(CLOCK_REALTIME);
}

int env_new_id(const struct env *env, struct file_id *ret)
{
	const struct lsm_environment *outside = &env->options.environment;

	if (outside->random)
		outside->random(outside->context, ret->bytes, sizeof(ret->bytes));
	else if (getentropy(ret->bytes, sizeof(ret->bytes)) < 0)
		return -errno;
	return 0;
}

void env_note_latency(struct env *env, enum lsm_latency_kind kind, uint64_t duration_ns)
{
	histogram_add(&env->latencies[kind], duration_ns);
}

void env_event(const struct env *env, const struct lsm_event *event)
{
	if (env->options.on_event)
		env->options.on_event(env->options.event_context, event);
}

void env_warn(const struct env *env, const char *format, ...)
{
	/* Room to quote a few errors and names. A warning must not depend on free memory. */
	char text[8 * sizeof(struct lsm_error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	env_event(env, &(struct lsm_event){ .kind = LSM_EVENT_WARNING, .text = text });
}

int env_fail(struct env *env, int error, const char *what)
{
	int first = 0;

	file_set_freeze(env->files);
	if (atomic_compare_exchange_strong(&env->failure, &first,
					   error == -ENOSPC || error == -EAGAIN ? -EIO : error))
		env_warn(env, "%s failed: %s; the store is read-only until it is reopened", what,
			 lsm_strerror(error));
	return env_failure(env);
}

int env_sync_directory(struct env *env)
{
	int r = env_failure(env);

	if (r < 0)
		return r;

	r = file_set_sync(env->files);
	return r < 0 ? env_fail(env, r, "a sync of the store's directory") : 0;
}

int error_set(struct lsm_error *error, int code, const char *format, ...)
{
	va_list arguments;

	if (error) {
		va_start(arguments, format);
		vsnprintf(error->message, sizeof(error->message), format, arguments);
		va_end(arguments);
	}
	return code;
}

const char *lsm_strerror(int error)
{
	switch (error) {
	case -EUCLEAN:
		return "Stored data is damaged";
	case -ESTALE:
		return "A file of the store is missing";
	case -ENAMETOOLONG:
		return "Key or name too long";
	case -EFBIG:
		return "Value too large";
	case -E2BIG:
		return "Batch too large";
	case -EBUSY:
		return "The store is in use";
	case -EDEADLK:
		return "The transaction conflicts with another write";
	case -EROFS:
		return "The store is read-only";
	case -EREMOTEIO:
		return "The bytes are in object storage, which cannot be reached";
	case -EREMOTE:
		return "Files of the store are evicted to a remote that was not given";
	case -ENOKEY:
		return "The store is encrypted, and no key was given";
	case -EKEYREJECTED:
		return "The key is not this store's";
	case -EPROTONOSUPPORT:
		return "Unknown store format";
	default:
		return strerror(-error);
	}
}
