/* Small stores for the engine's targets to start from, and a thorough use of any store. */
#pragma once

#include "fuzz/fuzz.h"

enum store_age {
	STORE_EMPTY,     /* only the manifest */
	STORE_UNFLUSHED, /* and a first segment with every kind of operation */
	STORE_AGED,      /* tables on two levels, a pack, snapshots, a loss, an unflushed segment */
};

/* As the death of its process leaves it. All have the same identity. */
struct lsm_storage *store_make(enum store_age age, enum lsm_codec codec);

/* Reads it in every way, salvages it, and writes to it. Returns as a target does. */
bool store_exercise(struct lsm_storage *storage);
