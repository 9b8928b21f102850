/*
 * A circuit breaker: keeps readers from each waiting out the timeouts of a server that is down.
 *
 * Once a request has got no answer, readers send none. Instead one probe at a time asks for a
 * byte, on a thread of its own, and readers wait only for the first moment of it. So a read fails
 * at once while the server is away, and the first one after its return works. A `manual` store has
 * no threads: its requests fail for a few times as long as the last one took. Thread-safe.
 */
#pragma once

#include "base/lock.h"
#include "env/env.h"
#include "remote/head_file.h"

struct outage {
	const struct env *env;

	mutex_t mutex; /* never held across I/O */
	pthread_cond_t changed;
	bool is_down GUARDED_BY(mutex);
	struct lsm_error cause GUARDED_BY(mutex);

	struct lsm_objects *probed GUARDED_BY(mutex); /* while a probe runs */
	struct object_name probe_name GUARDED_BY(mutex);
	struct timespec probe_patience GUARDED_BY(mutex); /* when readers stop waiting for it */
	pthread_t thread GUARDED_BY(mutex);
	bool has_thread GUARDED_BY(mutex);

	uint64_t admitted_ns GUARDED_BY(mutex); /* these two are for a `manual` store */
	uint64_t rest_until_ns GUARDED_BY(mutex);
};

void outage_init(struct outage *outage, const struct env *env);
/* If a probe is running, it cancels that client. */
void outage_cancel(struct outage *outage);
/* It waits for a probe that is running. */
void outage_release(struct outage *outage);

/*
 * Before a request for the object `name`: 0, or -EHOSTUNREACH with the cause if the server is
 * still down. `objects` must outlive the outage.
 */
MUST_CHECK int outage_admit(struct outage *outage, struct lsm_objects *objects, const char *name,
			    struct lsm_error *error);

/* After a request that was admitted, or that another made to the same server. Returns `result`. */
int outage_note(struct outage *outage, int result, const struct lsm_error *cause);

/* As lsm_objects_ops.read, between outage_admit() and outage_note(). */
MUST_CHECK int outage_read(struct outage *outage, struct lsm_objects *objects,
			   const struct object_ref *object, uint64_t offset, void *buffer,
			   size_t size, struct lsm_error *error);
