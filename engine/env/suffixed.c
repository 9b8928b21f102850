#include "env/suffixed.h"

#include "env/whole_file.h"

#include <stdio.h>

struct suffixed_name suffixed_name_of(const char *name, const char *suffix)
{
	struct suffixed_name suffixed;

	snprintf(suffixed.text, sizeof(suffixed.text), "%s%s", name, suffix);
	return suffixed;
}

bool suffixed_name_parse(const char *name, const char *suffix, enum file_kind *kind,
			 uint64_t *number)
{
	const char *dot = strrchr(name, '.');
	struct file_name stem;

	if (!dot || strcmp(dot, suffix) != 0)
		return false;

	snprintf(stem.text, sizeof(stem.text), "%.*s", (int)(dot - name), name);
	return file_name_parse(stem.text, kind, number);
}

int suffixed_vacate(struct lsm_storage *storage, const char *name, const char *suffix)
{
	struct suffixed_name taken = suffixed_name_of(name, suffix), numbered;
	uint64_t size = 0;
	int r = whole_file_size(storage, taken.text, &size);

	if (r <= 0 || size == 0)
		return r;

	for (unsigned number = 1; r > 0; number++) {
		snprintf(numbered.text, sizeof(numbered.text), "%s.%u%s", name, number, suffix);
		r = whole_file_size(storage, numbered.text, &size);
	}
	return r ?: storage_rename(storage, taken.text, numbered.text) ?: storage_sync(storage);
}

int suffixed_keep(struct lsm_storage *storage, const char *from, const char *name,
		  const char *suffix)
{
	uint64_t size;
	int r;

	/* With nothing to take its place, the earlier file stays where it is looked for. */
	if (whole_file_size(storage, from, &size) == 0)
		return -ENOENT;

	r = suffixed_vacate(storage, name, suffix);
	return r < 0 ? r : storage_rename(storage, from, suffixed_name_of(name, suffix).text);
}
