#include "env/file_name.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const suffixes[] = {
	[FILE_SEGMENT] = "log", [FILE_TABLE] = "sst", [FILE_PACK] = "pack"
};

struct file_name file_name_of(enum file_kind kind, uint64_t number)
{
	struct file_name name;

	if (kind == FILE_MANIFEST)
		snprintf(name.text, sizeof(name.text), "MANIFEST%s", number == 0 ? "" : ".copy");
	else
		snprintf(name.text, sizeof(name.text), "%06" PRIu64 ".%s", number, suffixes[kind]);
	return name;
}

bool file_name_parse(const char *name, enum file_kind *kind, uint64_t *number)
{
	for (enum file_kind k = 0; k <= FILE_MANIFEST; k++) {
		uint64_t n = k == FILE_MANIFEST ? (strchr(name, '.') ? 1U : 0U)
						: strtoull(name, NULL, 10);

		if (strcmp(name, file_name_of(k, n).text) == 0) {
			*kind = k;
			*number = n;
			return true;
		}
	}
	return false;
}
