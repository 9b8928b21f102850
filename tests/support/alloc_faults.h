/*
 * Fails allocations on demand. Add the meson dependency `alloc_faults`, which
 * wraps malloc and its kin for all statically linked code. Thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lets `after` allocations pass and fails the next; if `persistent`, all later ones too. */
void alloc_faults_arm(uint64_t after, bool persistent);

/* Returns how many allocations failed since it was armed. */
uint64_t alloc_faults_disarm(void);

/* All allocations so far, but for those of a paused thread. */
uint64_t alloc_faults_count(void);

/* Between these, the calling thread's allocations neither count nor fail. They nest. */
void alloc_faults_pause(void);
void alloc_faults_resume(void);
