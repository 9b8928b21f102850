#include "common/progress.h"

#include "base/macros.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define INTERVAL_NS (200 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void progress_init(struct progress *progress)
{
	*progress = (struct progress){
		.enabled = isatty(STDERR_FILENO),
		.next_ns = now_ns() + INTERVAL_NS,
	};
}

void progress_show(struct progress *progress, const char *phase, uint64_t done, uint64_t total)
{
	if (!progress->enabled || now_ns() < progress->next_ns)
		return;

	if (total > 0)
		fprintf(stderr, ERASE_LINE "%s: %.0f%%", phase, 100 * (double)done / (double)total);
	else
		fprintf(stderr, ERASE_LINE "%s", phase);
	progress->showing = true;
	progress->next_ns = now_ns() + INTERVAL_NS;
}

void progress_clear(struct progress *progress)
{
	if (progress->showing)
		fputs(ERASE_LINE, stderr);
	progress->showing = false;
}
