/* Tells which snapshots need a walk of their own, by one pass over what all of them hold. */
#pragma once

#include "check/checker.h"

/*
 * Sets `sound[i]` if a walk of snapshot i would report nothing, and notes the inode
 * numbers and leases that such a walk would. Where keys are damaged, it sets none.
 * The checker must hold the superblock of the present.
 */
void screen_snapshots(struct checker *check, bool *sound, size_t count);
