/*
 * The features that a store declares. For those that this release lacks, it goes by their class:
 * see COMPATIBILITY in lsmfs-format(5).
 */
#pragma once

#include "version/edit_field.h"

/* Required. It is declared with each loss, so it leaves the manifest with the last. */
#define FEATURE_LOSSES "losses"

/* Zero-initialise it. It has no lock: an open store's never changes. */
struct features {
	struct buffer items; /* as stored, each once: every whole state must repeat them */
	bool forbid_writing;
	char forbidder[LSM_NAME_MAX + 1]; /* printable */
};

void features_release(struct features *features);

/* Copies an unknown FIELD_FEATURE. -EPROTONOSUPPORT, with its name in `error`, if it is required.
 */
MUST_CHECK int features_add(struct features *features, const struct edit_field *field,
			    struct lsm_error *error);

/*
 * To be called before a store is changed or another is made from it.
 * -EPROTONOSUPPORT, with the name in `error`, if a feature forbids that.
 */
MUST_CHECK int features_check_writing(const struct features *features, struct lsm_error *error);
