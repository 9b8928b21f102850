/* Mutexes held for a scope, and the annotations by which clang checks what each one guards. */
#pragma once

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
