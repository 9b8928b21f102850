/*
 * Serving one busy caller from one thread that does not sleep.
 *
 * Waking a thread costs more than most requests do. So while a single caller
 * sends small requests one after another, one thread answers them all, and polls
 * for a moment after each. No other may read meanwhile, or the kernel would wake
 * it. Should a request turn out to be slow, a watchdog calls for a second reader.
 */
#pragma once

#include "base/macros.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Zero-initialise it. Any thread may call; a race only spoils a guess. */
struct solo {
	atomic_uint caller;
	atomic_int streak;  /* of that caller's small requests; negative after a wrong guess */
	atomic_uint misses; /* polls in a row that were of no use */

	void (*stuck)(void *context); /* NULL unless the watchdog runs */
	void *context;
	pthread_t watchdog;
	sem_t woken;
	atomic_uint beats;
	atomic_bool watching, stopping;
};

/*
 * Until this is called, no request is admitted. `stuck` is called on another thread,
 * a few milliseconds after the last solo_watch(), whether or not that request has ended.
 */
MUST_CHECK int solo_start(struct solo *solo, void (*stuck)(void *context), void *context);
void solo_stop(struct solo *solo);

/* Whether a request, as the kernel sent it, may be handled with nobody reading. */
bool solo_admit(struct solo *solo, const uint8_t *request);

/* After the last reader has left off reading, for a request that was admitted. */
void solo_watch(struct solo *solo);

/* After that request: returns when the next is there, or seems not to be coming. */
void solo_poll(struct solo *solo, int connection, const uint8_t *handled);
