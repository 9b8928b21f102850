/* What the store's shape costs, beside what its user asked for. */
#pragma once

#include "db/view.h"

/* Fills the table totals and the three ratios, from the rest of `stats`. */
void stats_add_amplification(struct lsm_stats *stats, const struct view *view);
