/* Stands between the file system and its storage and memory, and makes them fail. */
#include "fs/sim/crashes.h"

#include "env/space.h"
#include "support/alloc_faults.h"
#include "support/test.h"

static bool fails_allocations(const struct sim *sim)
{
	return sim->armed && sim->plan->fault->calls == 0;
}

void sim_arm(struct sim *sim)
{
	sim->armed = true;
	if (fails_allocations(sim))
		alloc_faults_arm(sim->plan->fault_after, sim->plan->fault_persists);
}

void sim_lift(struct sim *sim)
{
	if (fails_allocations(sim))
		alloc_faults_disarm();
	sim->armed = false;
}

/* Counts calls of the fault's kind, and returns whether it strikes any of them. */
static bool count_calls(struct sim *sim, uint64_t count)
{
	const struct sim_plan *plan = sim->plan;
	uint64_t before = sim->strikes;

	sim->fault_calls += count;
	if (sim->fault_calls > plan->fault_after)
		sim->strikes = plan->fault_persists ? sim->fault_calls - plan->fault_after : 1;
	if (before == 0 && sim->strikes > 0)
		sim->crash_odds = plan->crash_odds;
	return sim->strikes > before;
}

void sim_enter(struct sim *sim, enum sim_activity activity)
{
	sim->activity = activity;
	sim->tracker = (struct sync_tracker){ 0 };
	sim->strikes_before = sim->strikes;
	if (fails_allocations(sim)) {
		sim->allocations_before = alloc_faults_count();
		alloc_faults_resume();
	}
}

void sim_leave(struct sim *sim)
{
	if (fails_allocations(sim)) {
		alloc_faults_pause();
		count_calls(sim, alloc_faults_count() - sim->allocations_before);
	}
	sim->activity = ACTIVITY_NONE;
}

bool sim_excuses(const struct sim *sim, int64_t error)
{
	const struct sim_setting *setting = sim->plan->setting;

	if (sim->strikes > sim->strikes_before)
		return error == -EIO || error == -ENOSPC || error == -ENOMEM;
	return error == -ENOSPC && (setting->host_size > 0 || setting->capacity > 0);
}

/* The host may write a file out at any time, and just before it is cut back is the worst. */
static void write_out(struct sim *sim, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	enum sim_activity activity = sim->activity;

	sim->activity = ACTIVITY_NONE;
	if (storage_open(sim->storage, name, OPEN_READ, &file) == 0)
		assert_ok(file_sync(file));
	sim->activity = activity;
}

void sim_on_call(void *context, const struct memory_call *call, struct memory_outcome *outcome)
{
	struct sim *sim = context;
	const struct sim_fault *fault = sim->plan->fault;
	enum sync_site site;

	if (sim->activity == ACTIVITY_NONE)
		return;

	if (call->kind == CALL_TRUNCATE && strstr(call->name, "MANIFEST")) {
		write_out(sim, "MANIFEST");
		write_out(sim, "MANIFEST.copy");
	} else if (call->kind == CALL_TRUNCATE && !is_reserve_name(call->name)) {
		write_out(sim, call->name);
	}
	if (call->kind & (CALLS_CHANGING | CALLS_SYNCING))
		sim_offer_crash(sim, call);

	site = sync_site_of(&sim->tracker, sim->activity, call);
	sim->outcome->syncs[site]++;
	outcome->skip_sync = site != SYNC_NONE && site == sim->plan->skipped_sync;

	if (!sim->armed || !(call->kind & fault->calls) ||
	    (fault->file && !strstr(call->name, fault->file)) || !count_calls(sim, 1))
		return;

	*outcome = fault->outcome;
	/* What the host was handed and failed to write is not safe there any more. */
	if (call->kind == CALL_SYNC)
		sim->sync_failed = true;
}
