/*
 * Decides whether a writer spins while another commits, or goes straight to sleep on the mutex.
 *
 * A small commit takes less time than sleeping and waking do, so writers that meet now and then
 * had better spin. Writers that do nothing else meet every time. Spinning would then only move the
 * memtable between processors with each batch, where sleeping lets one of them run on. So spinning
 * rests for a while when most commits have to wait, or when they wait in vain.
 *
 * It is all a hint, used without a lock: an update that is lost costs only time.
 */
#pragma once

#include "base/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

#define SPIN_MAX_NS 10000
#define SPIN_PRESSURE_MAX 32
#define SPIN_REST_COMMITS 4096

/* As what each adds to the pressure, which so rises once three commits in four wait. */
enum spin_outcome {
	SPIN_NEEDLESS = -3,
	SPIN_PAID = 1,
	SPIN_IN_VAIN = 4,
};

/* Zero-initialise it. */
struct spin {
	atomic_bool busy;
	atomic_int pressure, rest;
};

/* Once for each commit. */
static inline bool spin_is_resting(struct spin *spin)
{
	int rest = atomic_load_explicit(&spin->rest, memory_order_relaxed);

	if (rest > 0)
		atomic_store_explicit(&spin->rest, rest - 1, memory_order_relaxed);
	return rest > 0;
}

static inline void spin_note(struct spin *spin, enum spin_outcome outcome)
{
	int pressure = atomic_load_explicit(&spin->pressure, memory_order_relaxed) + outcome;

	if (pressure >= SPIN_PRESSURE_MAX)
		atomic_store_explicit(&spin->rest, SPIN_REST_COMMITS, memory_order_relaxed);
	if (pressure < 0 || pressure >= SPIN_PRESSURE_MAX)
		pressure = 0;
	atomic_store_explicit(&spin->pressure, pressure, memory_order_relaxed);
}

static inline enum spin_outcome spin_while_busy(struct spin *spin)
{
	uint64_t until_ns;

	if (!atomic_load_explicit(&spin->busy, memory_order_relaxed))
		return SPIN_NEEDLESS;

	until_ns = clock_ns(CLOCK_MONOTONIC) + SPIN_MAX_NS;
	while (atomic_load_explicit(&spin->busy, memory_order_relaxed))
		if (clock_ns(CLOCK_MONOTONIC) >= until_ns)
			return SPIN_IN_VAIN;
	return SPIN_PAID;
}

/* Just before the mutex is taken. */
static inline void spin_enter(struct spin *spin)
{
	if (!spin_is_resting(spin))
		spin_note(spin, spin_while_busy(spin));
	atomic_store_explicit(&spin->busy, true, memory_order_relaxed);
}

/* Just after it is released. */
static inline void spin_leave(struct spin *spin)
{
	atomic_store_explicit(&spin->busy, false, memory_order_relaxed);
}
