#include "base/descriptors.h"

#include "base/macros.h"

#include <limits.h>
#include <sys/resource.h>

/* At a low limit, about this many are taken by what is always open and by the threads. */
#define NOT_CACHED 48
#define CACHED_MIN 4

unsigned descriptors_limit(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_NOFILE, &limit);
	return (unsigned)MIN(limit.rlim_cur, INT_MAX);
}

unsigned descriptors_share(enum descriptor_use use)
{
	static const unsigned divisors[] = {
		[DESCRIPTORS_BATCH] = 64,  [DESCRIPTORS_UNSYNCED] = 16,    [DESCRIPTORS_RINGS] = 64,
		[DESCRIPTORS_DIRECT] = 64, [DESCRIPTORS_CONNECTIONS] = 20,
	};
	unsigned limit = descriptors_limit();

	if (use == DESCRIPTORS_CACHED)
		return MAX(limit, NOT_CACHED + 2 * CACHED_MIN) / 2 - NOT_CACHED / 2;
	return MAX(limit / divisors[use], 1);
}
