#include "upkeep/setback.h"

bool setback_holds(const struct lsm *db, const struct setback *setback, uint64_t room)
{
	return setback->happened && room <= setback->room && db->edits == setback->edits &&
	       db->snapshots.epoch == setback->snapshot_epoch;
}

uint64_t setback_budget(const struct lsm *db, const struct setback *setback, uint64_t room)
{
	return setback_holds(db, setback, room) ? MIN(setback->budget, room) : room;
}

struct job_attempt attempt_begin(struct lsm *db, struct setback *setback, uint64_t room)
{
	uint64_t budget = setback_budget(db, setback, room);

	return (struct job_attempt){
		.setback = setback,
		.start = { true, db->edits, db->snapshots.epoch, room, budget / 2 },
		.budget = budget,
		.number = ++db->upkeep.attempts_begun,
		.began_alone = db->upkeep.attempts_running++ == 0,
	};
}

void attempt_end(struct lsm *db, const struct job_attempt *attempt, int result)
{
	/* Two jobs may each have taken the room that the other needed. */
	bool alone = attempt->began_alone && attempt->number == db->upkeep.attempts_begun;
	/* A host that refuses what it has room for may relent without any sign. */
	bool was_short = attempt->start.room < options_reserve(&db->options);

	db->upkeep.attempts_running--;
	if (result == -ENOSPC && alone && was_short)
		*attempt->setback = attempt->start;
}
