/*
 * A machine for tests of remotes: a store in memory, a client, and a clock that the test moves.
 *
 * Its store is written in numbered steps. What it holds after a step follows from that number
 * alone, which it also holds, so any copy can be judged without knowing its history.
 */
#pragma once

#include "lsm_check.h"
#include "lsm_remote.h"
#include "support/memory_fixture.h"
#include "support/memory_objects.h"
#include "support/random.h"
#include "support/test_key.h"

#include <stdatomic.h>

#define SITE_URL "s3://bucket/prefix"
#define SITE_KEYS 256
#define SITE_SEGMENT_SIZE (64 * KIB)
#define DAY_S (UINT64_C(24) * 3600)

struct site {
	struct server *server; /* borrowed */
	struct lsm_objects *client;
	struct lsm_storage *storage;
	struct lsm_options options;
	struct lsm_remote_options remote; /* with `objects` set; not in `options` at first */
	struct lsm *db;
	uint64_t steps;

	_Atomic uint64_t now_ns, next_id;
	atomic_uint warnings;
	struct lsm_error error, warning; /* the last of each */
	struct lsm_transfer_result result;
};

/* Whether the sites that are made from now on have a key. At first they have none. */
void sites_encrypt(bool encrypt);

/* Takes over `storage`; NULL for an empty one. The store is not opened. */
struct site *site_new(struct server *server, struct lsm_storage *storage);
/* Closes the store without pushing any more. */
void site_free(struct site *site);
DEFINE_CLEANUP(struct site, site_free)

/* One that is open, on a new store. With `local_size`, UINT64_MAX for none, it pushes. */
struct site *site_started(struct server *server, uint64_t local_size);
/* One on what a crash would leave of another's store, with its options, and not yet open. */
struct site *site_crashed(struct site *site, struct server *server, enum memory_crash crash,
			  uint64_t seed);
/* One that has pulled, and is open. */
struct site *site_pulled(struct server *server, const struct lsm_pull_options *options);

/* The site's remote, as a storage to lsm_bucket_free(). `head` may be NULL. */
int site_open_bucket(struct site *site, struct lsm_storage **ret, struct lsm_transfer_result *head);

/* For the next open. */
void site_push_continuously(struct site *site, uint64_t local_size);
int site_open(struct site *site);
void site_close(struct site *site);

/* Each puts a value of about 8 KiB, or deletes one. */
int site_step(struct site *site);
void site_write(struct site *site, uint64_t steps);
/* Named "at-N" after its step. */
void site_snapshot(struct site *site);

/* Lets time pass, and does all that is due. */
void site_pass(struct site *site, uint64_t seconds);
int site_push(struct site *site, bool takeover);
int site_wait(struct site *site);
struct lsm_remote_status site_status(struct site *site);

/* ---- Judging. These return NULL, or what is wrong. ---- */

/* That the store and its snapshots are each as after some step. `steps` gets the store's. */
const char *judge_store(struct lsm *db, uint64_t *steps);
/* That the closed store in `options` verifies in full. */
const char *judge_files(const struct lsm_options *options);
/* Both, for a pull of the server. One without a head has 0 steps. */
const char *judge_server(struct server *server, uint64_t *steps);

void expect_store(struct lsm *db, uint64_t steps);
void expect_server(struct server *server, uint64_t steps);
void expect_text(const struct lsm_error *error, const char *part);

/* The first error from reading every value, or 0. */
int read_all(struct lsm *db);

/* The first of the storage's names, in order, that ends so; "" if there is none. */
struct server_name name_ending(struct lsm_storage *storage, const char *suffix);

static inline int server_setup(void **state)
{
	*state = server_new();
	return 0;
}

static inline int server_teardown(void **state)
{
	server_free(*state);
	return 0;
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, server_setup, server_teardown)
#define SITE CLEANUP(site_freep) struct site
