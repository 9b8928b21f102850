/* Words for a command line that getopt_long() refuses, the same in every program. */
#pragma once

#include "base/escape.h"

#include <getopt.h>
#include <stdio.h>

/*
 * Call it right after getopt_long() has returned `code`, ':' or '?'. The value of
 * an option is left out, since a mistaken one may be a key.
 */
static inline struct escaped_text usage_problem(int code, char *const *argv,
						const struct option *options)
{
	const char *word = argv[optind - 1], letter[] = { '-', (char)optopt, '\0' };
	struct escaped_text problem, name = escape_slice(slice_of(word, strcspn(word, "=")));
	const struct option *known = options;

	while (known->name && known->val != optopt)
		known++;

	if (code == ':')
		snprintf(problem.text, sizeof(problem.text), "%.200s needs a value", name.text);
	else if (optopt != 0 && known->name)
		snprintf(problem.text, sizeof(problem.text), "--%s takes no value", known->name);
	else
		snprintf(problem.text, sizeof(problem.text), "unknown option %.200s",
			 optopt != 0 ? escape(letter).text : name.text);
	return problem;
}
