/* One option's value: from a word to its field, and back to text. */
#include "option_table.h"

#include "base/duration.h"
#include "base/size.h"
#include "failure.h"

#include <inttypes.h>

#define SWITCH_CHOICES "no|yes"

struct unit {
	const char *name;
	uint64_t size;
};

/* Each list goes down to 1. */
static const struct unit size_units[] = {
	{ "T", 1024 * GIB }, { "G", GIB }, { "M", MIB }, { "K", KIB }, { "", 1 },
};
static const struct unit time_units[] = {
	{ "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 },
};

static const char *field_of(const struct options *options, const struct option_row *row)
{
	return (const char *)options + row->offset;
}

static void set_number(struct options *options, const struct option_row *row, uint64_t value)
{
	void *field = (char *)options + row->offset;
	uint32_t narrow = (uint32_t)value;
	bool flag = value != 0;

	if (row->width == sizeof(flag))
		memcpy(field, &flag, sizeof(flag));
	else if (row->width == sizeof(narrow))
		memcpy(field, &narrow, sizeof(narrow));
	else
		memcpy(field, &value, sizeof(value));
}

/* Of any kind but a text or a label. */
static uint64_t option_number(const struct options *options, const struct option_row *row)
{
	uint64_t wide = 0;
	uint32_t narrow = 0;

	if (row->width == sizeof(bool))
		return *field_of(options, row) != 0;

	memcpy(row->width == sizeof(narrow) ? (void *)&narrow : &wide, field_of(options, row),
	       row->width);
	return wide | narrow;
}

bool option_differs(const struct options *a, const struct options *b, const struct option_row *row)
{
	return memcmp(field_of(a, row), field_of(b, row), row->width) != 0;
}

void option_copy(struct options *to, const struct options *from, const struct option_row *row)
{
	memcpy((char *)to + row->offset, field_of(from, row), row->width);
}

/* The word at `position` in "a|b|c", or an empty slice. */
static struct slice choice_at(const char *choices, uint64_t position)
{
	for (; position > 0 && *choices; position--) {
		choices += strcspn(choices, "|");
		choices += *choices == '|';
	}
	return slice_of(choices, strcspn(choices, "|"));
}

/* ---- Parsing ---- */

/* The position of `text` in "a|b|c", or -1. */
static int find_choice(const char *choices, const char *text)
{
	struct slice word;

	for (int i = 0; (word = choice_at(choices, (uint64_t)i)).size > 0; i++)
		if (slice_equal(word, slice_of_string(text)))
			return i;
	return -1;
}

static const struct parity_word {
	const char *word;
	uint64_t value;
} parity_words[] = { { "keep", 0 }, { "0", LSM_PARITY_TABLES }, { "none", LSM_PARITY_NONE } };

static bool parse_parity(const char *text, uint64_t *ret)
{
	size_t digits = strspn(text, "0123456789");
	uint64_t percent = strtoull(text, NULL, 10);

	for (size_t i = 0; i < ARRAY_SIZE(parity_words); i++) {
		*ret = parity_words[i].value;
		if (strcmp(text, parity_words[i].word) == 0)
			return true;
	}
	*ret = percent ?: LSM_PARITY_TABLES;
	return digits > 0 && percent <= LSM_PARITY_MAX &&
	       (text[digits] == '\0' || strcmp(text + digits, "%") == 0);
}

static bool parse_number(const struct option_row *row, const char *text, uint64_t *ret)
{
	int position;

	if (row->kind == OPTION_SWITCH) {
		position = find_choice(SWITCH_CHOICES, text);
		*ret = position > 0 ? row->value : !row->value;
		return position >= 0;
	}
	if (row->kind == OPTION_CHOICE) {
		position = find_choice(row->choices, text);
		*ret = (uint64_t)position + row->value;
		return position >= 0;
	}
	if (row->kind == OPTION_PARITY)
		return parse_parity(text, ret);
	if (row->kind == OPTION_COUNT && text[strspn(text, "0123456789")] != '\0')
		return false;

	return (row->kind == OPTION_TIME ? duration_parse : size_parse)(text, ret) == 0 &&
	       (row->width == sizeof(*ret) || *ret <= UINT32_MAX);
}

static const char *expectation(const struct option_row *row)
{
	switch (row->kind) {
	case OPTION_SWITCH:
		return "yes|no";
	case OPTION_CHOICE:
		return row->choices;
	case OPTION_TIME:
		return row->width == sizeof(uint32_t) ? "a time such as 90s, 15m or 7d, up to 49d"
						      : "a time such as 90s, 15m or 7d";
	case OPTION_PARITY:
		return "a whole percentage from 0 to 50, keep or none";
	case OPTION_SIZE:
		return "a size such as 512M or 1.5GiB";
	default:
		return "a whole number";
	}
}

static int add_label(struct options *options, const char *word, struct lsm_error *error)
{
	buffer_printf(&options->labels, ",");
	for (const char *c = word; *c; c++)
		buffer_printf(&options->labels, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
	return options->labels.failed ? fail_with(error, -ENOMEM, "out of memory") : 0;
}

static int set_text(struct options *options, const struct option_row *row, const char *value,
		    struct lsm_error *error)
{
	struct slice text = slice_of_string(value);
	char *field = (char *)options + row->offset;
	bool empties = row->storage != OPTION_PER_MOUNT && strcmp(value, OPTION_NO_TEXT) == 0;

	if (row->commas == OPTION_QUOTED_COMMAS && text.size >= 2 && value[0] == '"' &&
	    strchr(value + 1, '"') == value + text.size - 1)
		text = slice_of(value + 1, text.size - 2);

	/* Not repeated, for a mistaken one may hold a key. */
	if (text.size == 0 || text.size >= row->width)
		return fail_with(error, -EINVAL, "option %s= takes %s, of under %zu bytes",
				 row->name, row->choices, row->width);

	memset(field, 0, row->width);
	if (empties)
		return 0;

	slice_copy_to(text, field);
	if (row->accepts && !row->accepts(field))
		return fail_with(error, -EINVAL, "option %s= takes %s", row->name,
				 row->expects ?: row->choices);
	return 0;
}

int option_apply(struct options *options, const struct option_row *row, const char *word,
		 struct lsm_error *error)
{
	const char *equals = strchr(word, '='), *quote = strchr(word, '"');
	uint64_t value = row->value;

	if (row->commas == OPTION_QUOTED_COMMAS && quote && !strchr(quote + 1, '"'))
		return fail_with(error, -EINVAL, "option %s= lacks its closing quote", row->name);
	if (row->kind == OPTION_LABEL)
		return add_label(options, word, error);
	if (row->kind == OPTION_TEXT)
		return set_text(options, row, equals ? equals + 1 : "", error);

	if (row->kind == OPTION_SWITCH && row->storage == OPTION_PER_MOUNT && equals)
		return fail_with(error, -EINVAL, "option '%s' takes no value", row->name);
	if (equals ? !parse_number(row, equals + 1, &value) : row->kind != OPTION_SWITCH)
		return fail_with(error, -EINVAL, "option '%.200s': %s= takes %s", word, row->name,
				 expectation(row));

	set_number(options, row, value);
	return 0;
}

/* ---- Printing ---- */

static struct option_text format_in_units(uint64_t value, const struct unit *unit)
{
	struct option_text out = { "0" };

	while (value % unit->size != 0)
		unit++;
	if (value > 0)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->size,
			 unit->name);
	return out;
}

static struct slice word_of(const struct options *options, const struct option_row *row)
{
	if (row->kind == OPTION_TEXT)
		return slice_of_string(*field_of(options, row) ? field_of(options, row)
							       : OPTION_NO_TEXT);
	if (row->kind == OPTION_SWITCH)
		return choice_at(SWITCH_CHOICES, option_number(options, row) == row->value);
	return choice_at(row->choices, option_number(options, row) - row->value);
}

struct option_text option_format(const struct options *options, const struct option_row *row)
{
	struct option_text out = { "" };

	if (row->kind == OPTION_SIZE || row->kind == OPTION_TIME)
		return format_in_units(option_number(options, row),
				       row->kind == OPTION_SIZE ? size_units : time_units);

	if (row->kind == OPTION_COUNT || row->kind == OPTION_PARITY) {
		snprintf(out.text, sizeof(out.text), "%" PRIu64, option_number(options, row));
		for (size_t i = 0; i < ARRAY_SIZE(parity_words) && row->kind == OPTION_PARITY; i++)
			if (parity_words[i].value == option_number(options, row))
				snprintf(out.text, sizeof(out.text), "%s", parity_words[i].word);
	} else {
		struct slice word = word_of(options, row);

		snprintf(out.text, sizeof(out.text), "%.*s", (int)word.size,
			 (const char *)word.data);
	}
	return out;
}

static const char *placeholder(const struct option_row *row)
{
	switch (row->kind) {
	case OPTION_SWITCH:
		return "";
	case OPTION_SIZE:
		return "SIZE";
	case OPTION_TIME:
		return "TIME";
	case OPTION_COUNT:
		return "N";
	default:
		return row->choices;
	}
}

static bool shows_default(const struct options *defaults, const struct option_row *row)
{
	if (row->kind == OPTION_TEXT)
		return *field_of(defaults, row);
	return row->kind == OPTION_CHOICE ||
	       (row->kind != OPTION_SWITCH && option_number(defaults, row) > 0);
}

void options_print_help(FILE *out, bool stored)
{
	struct options defaults;
	char usage[64];

	options_init(&defaults);
	FOR_EACH_OPTION(row) {
		if (!row->help || stored != (row->storage != OPTION_PER_MOUNT))
			continue;

		snprintf(usage, sizeof(usage), "%s%s%s", row->name,
			 row->kind == OPTION_SWITCH ? "" : "=", placeholder(row));
		fprintf(out, "  %-29s %s", usage, row->help);
		if (shows_default(&defaults, row))
			fprintf(out, " (%s)", option_format(&defaults, row).text);
		fputc('\n', out);
	}
}
