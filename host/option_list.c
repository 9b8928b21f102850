/* Lists of options, as -o and fstab give them. */
#include "option_table.h"

#include "base/escape.h"
#include "failure.h"

#include <ctype.h>

/* Of the first word. */
static size_t word_size(const char *list)
{
	const struct option_row *row = option_find(list);
	enum option_commas commas = row ? row->commas : OPTION_NO_COMMAS;
	bool quoted = false;
	size_t size;

	for (size = 0; list[size]; size++) {
		if (list[size] == '"' && commas == OPTION_QUOTED_COMMAS)
			quoted = !quoted;
		if (list[size] == ',' && !quoted &&
		    !(commas == OPTION_DIGIT_COMMAS && isdigit((unsigned char)list[size + 1])))
			break;
	}
	return size;
}

static const char *after_word(const char *list)
{
	list += word_size(list);
	return list + (*list == ',');
}

static int apply_word(struct options *options, struct slice text, struct lsm_error *error)
{
	CLEANUP(freep) char *word = strndup((const char *)text.data, text.size);
	const struct option_row *row;
	int r;

	if (!word)
		return fail_with(error, -ENOMEM, "out of memory");

	row = option_find(word);
	if (row) {
		r = option_apply(options, row, word, error);
		return r < 0 ? fail_with(error, r, "%.500s", escape(error->message).text) : 0;
	}
	if (text.size == 0 || option_is_ignored(word) || options->sloppy)
		return 0;
	return fail_with(error, -EINVAL,
			 "unknown option '%.200s'; `lsmfs --help` lists the options",
			 escape_slice(slice_of(word, strcspn(word, "="))).text);
}

int options_apply_list(struct options *options, const char *list, struct lsm_error *error)
{
	int r = 0;

	for (; r == 0 && *list; list = after_word(list)) {
		const struct option_row *row = option_find(list);

		if (!row || !row->is_private)
			buffer_printf(&options->given, ",%.*s", (int)word_size(list), list);
		r = apply_word(options, slice_of(list, word_size(list)), error);
	}
	return options->given.failed ? fail_with(error, -ENOMEM, "out of memory") : r;
}

const char *options_given(const struct options *options)
{
	return options->given.size > 0 ? (const char *)options->given.data : "";
}

bool options_has_word(const char *list, const char *word)
{
	for (; *list; list = after_word(list))
		if (slice_equal(slice_of(list, word_size(list)), slice_of_string(word)))
			return true;
	return false;
}

bool options_has_row(const char *list, const struct option_row *row)
{
	for (; *list; list = after_word(list))
		if (option_find(list) == row)
			return true;
	return false;
}
