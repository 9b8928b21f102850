/* JSON for the tools. As in jansson, NULL means that memory ran out. */
#pragma once

#include "base/escape.h"

#include <jansson.h>

/* A string that holds `bytes` as escape_append() shows them, so that any name survives. */
json_t *json_of_bytes(struct slice bytes);

static inline json_t *json_of_name(const char *name)
{
	return json_of_bytes(slice_of_string(name));
}
