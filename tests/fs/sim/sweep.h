/* Short runs, with a crash or a fault at each of their calls in turn. */
#pragma once

#include "fs/sim/sim.h"

/* Makes a store and works on it, through all upkeep, with a crash at every call that matters. */
void sweep_crashes(const struct sim_setting *setting, enum sync_site skipped_sync, uint64_t seed,
		   struct sim_outcome *outcome);

#define SIM_FAULTS 8
extern const struct sim_fault sim_faults[SIM_FAULTS];

/*
 * A simulation whose store has tables, packs, dead space and a log to replay, for
 * sweep_run() to start from.
 */
struct sim *sweep_prepare(const struct sim_plan *plan, uint64_t seed, struct sim_outcome *outcome);

/*
 * Under the fault that its plan names by now, recovers a crash of `base`, or makes a store
 * if `base` was never opened; works, does all upkeep and closes. Then it lifts the fault and
 * sees what is left. Returns whether the fault struck.
 */
bool sweep_run(const struct sim *base, uint64_t seed);
