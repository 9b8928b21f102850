/* Strings that lie inside the caller's objects, so that an object is found by name in O(log n). */
#pragma once

#include "base/macros.h"

/* Zero-initialise it. Empty, it holds no memory. */
struct name_set {
	void *root;
};

/* Keeps the pointer, unless an equal name is there already. */
MUST_CHECK int name_set_add(struct name_set *set, const char *name);
void name_set_remove(struct name_set *set, const char *name);

/* The start of the object whose name, `offset` bytes into it, is equal to this; or NULL. */
void *name_set_find(const struct name_set *set, const char *name, size_t offset);
