/* In a file of its own, since <search.h> takes the name `struct entry`. */
#include "base/name_set.h"

#include <errno.h>
#include <search.h>
#include <string.h>

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

int name_set_add(struct name_set *set, const char *name)
{
	return tsearch(name, &set->root, compare_names) ? 0 : -ENOMEM;
}

void name_set_remove(struct name_set *set, const char *name)
{
	tdelete(name, &set->root, compare_names);
}

void *name_set_find(const struct name_set *set, const char *name, size_t offset)
{
	char *const *found = tfind(name, &set->root, compare_names);

	return found ? *found - offset : NULL;
}
