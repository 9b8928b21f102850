/* Names are bytes; these make them safe to show. */
#pragma once

#include "base/buffer.h"

/*
 * Appends `bytes` as one line of text that cannot steer a terminal. Printable
 * ASCII and well-formed UTF-8 stay. A backslash is doubled; control characters,
 * invisible ones that reorder text, and stray bytes become \n, \t or \xNN.
 * A NUL follows the text but is not counted in `size`.
 */
void escape_append(struct buffer *out, struct slice bytes);

/* Appends `word` so that a shell reads it back as it is: bare, in '...', or if need be in $'...'.
 */
void escape_append_word(struct buffer *out, const char *word);

struct escaped_text {
	char text[1024];
};

/* As escape_append(), cut short with "..." if need be. Use: printf("%s", escape(name).text). */
struct escaped_text escape_slice(struct slice bytes);

static inline struct escaped_text escape(const char *string)
{
	return escape_slice(slice_of_string(string));
}
