/* The set of a store's evicted files, by name. It takes no lock. */
#pragma once

#include "remote/head.h"

struct evicted_file {
	struct head_file file; /* the size is 0 unless it counts towards the store's */
	bool has_object;       /* `file.object` is known, without a look at the stub */
};

/* Zero-initialise it. */
struct evicted_set {
	struct evicted_file *items; /* by kind, then number */
	size_t count, capacity;
};

void evicted_release(struct evicted_set *set);

/* NULL if it is absent. The pointer is valid until the set changes. */
struct evicted_file *evicted_find(const struct evicted_set *set, enum file_kind kind,
				  uint64_t number);
/* Finds or adds it; NULL if there is no memory. */
struct evicted_file *evicted_add(struct evicted_set *set, enum file_kind kind, uint64_t number);
void evicted_drop(struct evicted_set *set, struct evicted_file *file);

/* Finds the stubs in `directory` whose own files are absent, and the `stale` rest. */
MUST_CHECK int evicted_scan(struct lsm_storage *directory, struct evicted_set *ret,
			    struct evicted_set *stale);
