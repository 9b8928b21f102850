#include "base/duration.h"

#include <errno.h>
#include <string.h>

#define DIGITS "0123456789"

static const struct {
	const char *name;
	double ms;
} units[] = {
	{ "", 1e3 },     { "ms", 1 },     { "s", 1e3 },     { "m", 60e3 },
	{ "min", 60e3 }, { "h", 3600e3 }, { "d", 86400e3 },
};

int duration_parse(const char *text, uint64_t *ret_ms)
{
	const char *unit = text + strspn(text, DIGITS);

	if (unit == text)
		return -EINVAL;
	if (*unit == '.' && strspn(unit + 1, DIGITS) > 0)
		unit += 1 + strspn(unit + 1, DIGITS);
	unit += *unit == ' ';

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double ms = strtod(text, NULL) * units[i].ms + 0.5;

		if (strcmp(unit, units[i].name) != 0)
			continue;
		if (ms > 0x1p53)
			return -ERANGE;

		*ret_ms = (uint64_t)ms;
		return 0;
	}
	return -EINVAL;
}
