/* An open table, as its lookups and its cursors share it. */
#pragma once

#include "table/root.h"

#include <stdatomic.h>

struct table {
	struct store_file *file;
	struct cache *cache;
	uint64_t cache_id;
	struct table_root root;
	struct fragments fragments;

	/* Keeps the one field that changes out of the cache lines of the others. */
	uint8_t padding[64];
	atomic_uint found_streak;
};
