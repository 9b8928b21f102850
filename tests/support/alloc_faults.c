#include "support/alloc_faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

/* Global, as the allocator is. Allocations numbered in [fail_from, fail_until) fail. */
static _Atomic uint64_t allocations, fail_from, fail_until, failures;
static _Thread_local unsigned pauses;

void alloc_faults_arm(uint64_t after, bool persistent)
{
	fail_until = 0;
	failures = 0;
	fail_from = allocations + after;
	fail_until = persistent ? UINT64_MAX : fail_from + 1;
}

uint64_t alloc_faults_disarm(void)
{
	fail_until = 0;
	return failures;
}

uint64_t alloc_faults_count(void)
{
	return allocations;
}

void alloc_faults_pause(void)
{
	pauses++;
}

void alloc_faults_resume(void)
{
	pauses--;
}

static bool must_fail(void)
{
	uint64_t number;

	if (pauses > 0)
		return false;

	number = allocations++;
	if (number >= fail_until || number < fail_from)
		return false;

	failures++;
	errno = ENOMEM;
	return true;
}

/* Keep these in step with the list in meson.build. */
#define WRAP(type, name, failure, parameters, arguments)                                           \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return must_fail() ? (failure) : __real_##name arguments;                          \
	}

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, ENOMEM, (void **ret, size_t alignment, size_t size),
     (ret, alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t size), (text, size))
