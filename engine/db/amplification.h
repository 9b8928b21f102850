/* What the store's shape costs, beside what its user asked for. */
#pragma once

#include "version/read_state.h"

/* Fills the table totals and the three ratios, from the rest of `stats`. */
void stats_add_amplification(struct lsm_stats *stats, const struct read_state *read_state);
