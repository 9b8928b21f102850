/* Mutexes held for a scope, and the annotations by which clang checks what each one guards. */
#pragma once

#include "base/clock.h"
#include "base/macros.h"

#include <pthread.h>

/* Earlier compilers cannot name one field of a C struct in the attribute of another. */
#if defined(__clang__) && __clang_major__ >= 19
#define LOCK_ATTRIBUTE(...) __attribute__((__VA_ARGS__))
#else
#define LOCK_ATTRIBUTE(...)
#endif

/*
 * On a field, which must come after its mutex. In C, clang can only check that this mutex of some
 * object of the type is held, and only in the form with the ampersand.
 */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): with them, clang fails to match the mutex. */
#define GUARDED_BY(mutex) LOCK_ATTRIBUTE(guarded_by(&mutex))
/* After the parameters of a function: the caller holds the mutex. */
#define REQUIRES(...) LOCK_ATTRIBUTE(requires_capability(__VA_ARGS__))
/* On a function that sets an object up or takes it down, while no other thread can reach it. */
#define UNSHARED LOCK_ATTRIBUTE(no_thread_safety_analysis)

/* About as long as it takes to sleep and to be woken. */
#define MUTEX_SPIN_NS 20000

typedef pthread_mutex_t LOCK_ATTRIBUTE(capability("mutex")) mutex_t;

UNSHARED static inline void mutex_lock(mutex_t *mutex) LOCK_ATTRIBUTE(acquire_capability(*mutex))
{
	pthread_mutex_lock(mutex);
}

UNSHARED static inline int mutex_trylock(mutex_t *mutex)
	LOCK_ATTRIBUTE(try_acquire_capability(0, *mutex))
{
	return pthread_mutex_trylock(mutex);
}

/*
 * Spins before it sleeps. A thread that takes a mutex over and over has it again
 * by the time that a sleeper has woken, and so can keep that one out for long.
 */
UNSHARED static inline void mutex_lock_urgently(mutex_t *mutex)
	LOCK_ATTRIBUTE(acquire_capability(*mutex))
{
	uint64_t until_ns;

	if (pthread_mutex_trylock(mutex) == 0)
		return;

	until_ns = clock_ns(CLOCK_MONOTONIC) + MUTEX_SPIN_NS;
	while (clock_ns(CLOCK_MONOTONIC) < until_ns)
		if (pthread_mutex_trylock(mutex) == 0)
			return;
	pthread_mutex_lock(mutex);
}

UNSHARED static inline void mutex_unlock(mutex_t *mutex) LOCK_ATTRIBUTE(release_capability(*mutex))
{
	pthread_mutex_unlock(mutex);
}

/* The analysis cannot follow the cleanup, so it takes the mutex as held to the function's end. */
static inline mutex_t *mutex_acquire(mutex_t *mutex) LOCK_ATTRIBUTE(assert_capability(*mutex))
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void mutex_releasep(mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the enclosing block ends. Once a block. */
#define WITH_MUTEX(mutex)                                                                          \
	CLEANUP(mutex_releasep) __attribute__((unused)) mutex_t *held_ = mutex_acquire(mutex)
