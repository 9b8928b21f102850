#pragma once

#include "fs/sim/sim.h"

/* Takes a crash just before `call`, as often as the odds say, for sim_judge_crashes(). */
void sim_offer_crash(struct sim *sim, const struct memory_call *call);
