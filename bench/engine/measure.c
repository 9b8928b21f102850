#include "measure.h"

#include "base/clock.h"
#include "driver.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

void sleep_ms(unsigned ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * (long)NS_PER_MS }, NULL);
}

static uint64_t proc_field(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	char line[256];

	if (!file)
		fail("%s: %s", path, strerror(errno));

	while (fgets(line, sizeof(line), file))
		if (slice_starts_with(slice_of_string(line), slice_of_string(label))) {
			fclose(file);
			return strtoull(line + strlen(label), NULL, 10);
		}
	fail("%s has no field %s", path, label);
}

struct usage usage_now(void)
{
	return (struct usage){
		.time_ns = now_ns(),
		.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		.written_bytes = proc_field("/proc/self/io", "write_bytes:"),
		.read_bytes = proc_field("/proc/self/io", "rchar:"),
		.peak_memory_bytes = proc_field("/proc/self/status", "VmHWM:") * KIB,
	};
}
