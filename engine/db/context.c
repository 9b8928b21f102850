#include "db/context.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

uint64_t context_now_ns(const struct context *context)
{
	const struct lsm_environment *env = &context->environment;

	return env->monotonic_ns ? env->monotonic_ns(env->context) : clock_ns(CLOCK_MONOTONIC);
}

uint64_t context_realtime_ns(const struct context *context)
{
	const struct lsm_environment *env = &context->environment;

	return env->realtime_ns ? env->realtime_ns(env->context) : clock_ns(CLOCK_REALTIME);
}

int context_new_id(const struct context *context, struct file_id *ret)
{
	const struct lsm_environment *env = &context->environment;

	if (env->random)
		env->random(env->context, ret->bytes, sizeof(ret->bytes));
	else if (getentropy(ret->bytes, sizeof(ret->bytes)) < 0)
		return -errno;
	return 0;
}

int context_new_header(const struct context *context, enum file_kind kind, uint64_t number,
		       struct file_header *ret)
{
	*ret = (struct file_header){ .kind = kind, .number = number, .store = context->store };
	return context_new_id(context, &ret->id);
}

void context_note_latency(const struct context *context, enum lsm_latency_kind kind,
			  uint64_t duration_ns)
{
	if (context->latencies)
		histogram_add(&context->latencies[kind], duration_ns);
}

void context_event(const struct context *context, const struct lsm_event *event)
{
	if (event->kind == LSM_EVENT_FLUSH)
		context_note_latency(context, LSM_LATENCY_FLUSH, event->duration_ns);
	if (event->kind == LSM_EVENT_COMPACTION)
		context_note_latency(context, LSM_LATENCY_COMPACTION, event->duration_ns);
	if (context->on_event)
		context->on_event(context->event_context, event);
}

void context_warn(const struct context *context, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	context_event(context, &(struct lsm_event){ .kind = LSM_EVENT_WARNING, .text = text });
}

int context_fail(struct context *context, int error, const char *what)
{
	int first = 0;

	file_set_freeze(context->files);
	if (atomic_compare_exchange_strong(&context->failure, &first,
					   error == -ENOSPC || error == -EAGAIN ? -EIO : error))
		context_warn(context, "%s failed: %s; the store is read-only until it is reopened",
			     what, lsm_strerror(error));
	return context_failure(context);
}

int context_sync_directory(struct context *context)
{
	int r = context_failure(context);

	if (r < 0)
		return r;

	r = file_set_sync(context->files);
	return r < 0 ? context_fail(context, r, "a sync of the store's directory") : 0;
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

int error_unknown_format(struct lsm_error *error, const char *name,
			 const struct file_header *header)
{
	if (header->version == FORMAT_VERSION)
		return error_set(error, -EPROTONOSUPPORT,
				 "%s is encrypted, which this release cannot read", name);
	return error_set(error, -EPROTONOSUPPORT,
			 "%s has format version %" PRIu32 "; this release knows version %d", name,
			 header->version, FORMAT_VERSION);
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
	case -EPROTONOSUPPORT:
		return "Unknown store format";
	default:
		return strerror(-error);
	}
}
