/* Plain hashing, for filters and hash tables. Stored bytes are protected by format/seal.h. */
#pragma once

#include "base/slice.h"

/* XXH3, 64 bits, seed 0. Stored filters depend on it. */
uint64_t hash_bytes(struct slice bytes);
