/* Threads that a library starts. */
#pragma once

#include "base/macros.h"

#include <pthread.h>

/*
 * It takes no signals, which are for the program's own threads. `name` has at most 15 bytes, and
 * is set while the thread already runs: give NULL for one that names itself.
 */
MUST_CHECK int quiet_thread_start(pthread_t *thread, void *(*function)(void *), void *argument,
				  const char *name);
