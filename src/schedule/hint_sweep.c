#include "schedule/hint_sweep.h"

#include "fs_dedupe.h"

/* A store in use pays for a sample of hints this often. */
#define INTERVAL_NS (10 * NS_PER_S)

static uint64_t run(void *context, uint64_t now_ns)
{
	struct hint_sweep *sweep = context;

	while (!timer_is_stopping(&sweep->job) && fs_dedupe_sweep(sweep->fs))
		continue;
	return now_ns + INTERVAL_NS;
}

void hint_sweep_init(struct hint_sweep *sweep, struct fs *fs, struct timer *timer)
{
	*sweep = (struct hint_sweep){ { .name = "hint-sweep", .run = run, .context = sweep }, fs };
	timer_add(timer, &sweep->job);
}
