/* Lets a test run on encrypted stores too. LSM_ENCRYPT=1 or 0 decides for all of its stores. */
#pragma once

#include "lsm_keys.h"

/* Always the same key. It lasts as long as the program. */
const struct lsm_master_key *test_key(void);

/*
 * That key if LSM_ENCRYPT, or else `encrypt`, says so; or NULL. Nonces decide how well a table
 * compresses, so from here on they come from a fixed series, and a seed repeats its run.
 */
const struct lsm_master_key *test_key_if(bool encrypt);

/* For a test of encryption itself: test_key_if() always gives the key, and nonces stay real. */
void test_key_always(void);
