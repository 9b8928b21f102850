/* One line on standard error that shows how far long work has come, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	bool enabled, showing;
	uint64_t next_ns;
};

/* Nothing is shown for work that is over in a moment. */
void progress_init(struct progress *progress);

/* Cheap enough to call often. A `total` of 0 is unknown. */
void progress_show(struct progress *progress, const char *phase, uint64_t done, uint64_t total);

/* Call it before any other output, and at the end. */
void progress_clear(struct progress *progress);
