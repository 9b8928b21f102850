#include "scheduler/setback.h"

bool setback_holds(struct version_set *versions, const struct setback *setback, uint64_t room)
{
	return setback->happened && room <= setback->room &&
	       version_set_stamp(versions).edits == setback->edits &&
	       snapshots_epoch(versions) == setback->snapshot_epoch;
}

uint64_t setback_budget(struct version_set *versions, const struct setback *setback, uint64_t room)
{
	return setback_holds(versions, setback, room) ? MIN(setback->budget, room) : room;
}

struct job_attempt attempt_begin(struct version_set *versions, struct setbacks *all,
				 struct setback *setback, uint64_t room)
{
	uint64_t budget = setback_budget(versions, setback, room);

	return (struct job_attempt){
		.all = all,
		.setback = setback,
		.start = { true, version_set_stamp(versions).edits, snapshots_epoch(versions), room,
			   budget / 2 },
		.budget = budget,
		.number = ++all->attempts_begun,
		.began_alone = all->attempts_running++ == 0,
		/* A host that refuses what it has room for may relent without any sign. */
		.began_short = room < options_reserve(env_tuned(version_set_env(versions))),
	};
}

void attempt_end(const struct job_attempt *attempt, int result)
{
	/* Two jobs may each have taken the room that the other needed. */
	bool alone = attempt->began_alone && attempt->number == attempt->all->attempts_begun;

	attempt->all->attempts_running--;
	if (result == -ENOSPC && alone && attempt->began_short)
		*attempt->setback = attempt->start;
}
