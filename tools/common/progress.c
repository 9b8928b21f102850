#include "common/progress.h"

#include "base/clock.h"

#include <stdio.h>
#include <unistd.h>

#define INTERVAL_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress)
{
	*progress = (struct progress){
		.enabled = isatty(STDERR_FILENO),
		.next_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS,
	};
}

void progress_show(struct progress *progress, const char *phase, uint64_t done, uint64_t total)
{
	if (!progress->enabled || clock_ns(CLOCK_MONOTONIC) < progress->next_ns)
		return;

	if (total > 0)
		fprintf(stderr, ERASE_LINE "%s: %.0f%%", phase, 100 * (double)done / (double)total);
	else
		fprintf(stderr, ERASE_LINE "%s", phase);
	progress->showing = true;
	progress->next_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS;
}

void progress_clear(struct progress *progress)
{
	if (progress->showing)
		fputs(ERASE_LINE, stderr);
	progress->showing = false;
}
