/* The slots of a store that is not open, and the way from a secret to its master key. */
#pragma once

#include "keys/slot_files.h"

/* At least one copy is sound, by its checksum, or the list was salvaged. */
struct lsm_slots {
	struct slot_files files;
};

/* From one encoded list. */
MUST_CHECK int slots_decode(struct slice in, struct lsm_slots **ret);

/* As slot_files_read(), but takes for damaged a copy that is for another key than the manifest. */
MUST_CHECK int slot_files_read_fitting(struct lsm_storage *storage, struct slot_files *ret,
				       struct lsm_error *error);
