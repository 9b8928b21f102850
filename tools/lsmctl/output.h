/* What lsmctl prints. A failure of standard output is noticed once, at the end. */
#pragma once

#include "common/json.h"

#include <stdio.h>

/* One line on standard error, after the program's name. */
void complain(const char *format, ...) PRINTF_LIKE(1, 2);

/* Until it is called with NULL, those lines are appended to `lines` instead. */
void complaints_divert(struct buffer *lines);

/* Complains and yields `r`, a -errno. */
#define fail(r, ...) (complain(__VA_ARGS__), (r))

/* Prints a name or a path of any length, escaped. */
MUST_CHECK int print_name(const char *name);

/* Prints a tab, which no escaped name holds, and then a path. A directory's ends in a slash. */
MUST_CHECK int print_path_field(const char *path, bool is_directory);

/* As json_of_name(), but null for an empty one. */
static inline json_t *json_of_optional(const char *name)
{
	return *name ? json_of_name(name) : json_null();
}

static inline json_t *json_if_known(bool known, json_int_t number)
{
	return known ? json_integer(number) : json_null();
}

/* Prints `value` as one line, and frees it. -ENOMEM if it is NULL. */
MUST_CHECK int print_json(json_t *value);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

struct time_text {
	char text[32];
};

/* Local time, to the second. */
struct time_text time_format(uint64_t epoch_ns);

/* "12.5 us", "3.1 s". */
struct time_text duration_format(double seconds);
