/* Mutexes held for a scope. */
#pragma once

#include "base/macros.h"

#include <pthread.h>

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void mutex_releasep(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the enclosing block ends. Once a block. */
#define WITH_MUTEX(mutex)                                                                          \
	CLEANUP(mutex_releasep)                                                                    \
	__attribute__((unused)) pthread_mutex_t *held_ = mutex_acquire(mutex)
