#include "base/size.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char units[] = "KMGTPE";

static int parse_unit(const char *text)
{
	const char *unit;

	if (*text == '\0' || strcasecmp(text, "b") == 0)
		return 0;

	unit = strchr(units, toupper((unsigned char)*text));
	if (!unit ||
	    (text[1] != '\0' && strcasecmp(text + 1, "b") != 0 && strcasecmp(text + 1, "ib") != 0))
		return -EINVAL;

	return 10 * (int)(unit - units + 1);
}

int size_parse(const char *text, uint64_t *ret)
{
	uint64_t whole = 0;
	double fraction = 0, place = 1;
	int shift;

	if (!isdigit((unsigned char)*text))
		return -EINVAL;

	for (; isdigit((unsigned char)*text); text++) {
		if (whole > INT64_MAX / 10)
			return -ERANGE;
		whole = whole * 10 + (uint64_t)(*text - '0');
	}
	if (*text == '.' && isdigit((unsigned char)text[1])) {
		for (text++; isdigit((unsigned char)*text); text++) {
			place /= 10;
			fraction += place * (*text - '0');
		}
	}

	shift = parse_unit(text + strspn(text, " "));
	if (shift < 0 || (shift == 0 && fraction > 0))
		return -EINVAL;
	if (whole > (uint64_t)INT64_MAX >> shift)
		return -ERANGE;

	whole = (whole << shift) + (uint64_t)(fraction * (double)(UINT64_C(1) << shift));
	if (whole > INT64_MAX)
		return -ERANGE;

	*ret = whole;
	return 0;
}

struct size_text size_format(uint64_t bytes)
{
	struct size_text out;
	double value = (double)bytes / 1024;
	size_t unit = 0;

	for (; value >= 1023.95; unit++)
		value /= 1024;

	if (bytes < 1024)
		snprintf(out.text, sizeof(out.text), "%u B", (unsigned)bytes);
	else
		snprintf(out.text, sizeof(out.text), "%.1f %ciB", value, units[unit]);
	return out;
}
