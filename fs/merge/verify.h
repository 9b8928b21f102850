/* Keeps a merge from putting a damaged file in the place of a sound one. */
#pragma once

#include "merge/plan.h"

/* Reads the data of a regular file, except what is evicted. -EIO if any is damaged or lost. */
MUST_CHECK int verify_data(const struct plan *plan, const struct node *node);
