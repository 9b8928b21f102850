/* The command scrub. */
#include "base/size.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <inttypes.h>

struct findings {
	bool json, heal;
	uint64_t problems, healable;
};

static int print_problem(const struct fs_record *record, bool json)
{
	const char *level = record->numbers[0] ? "problem" : record->numbers[2] ? "healed" : "note";
	const char *path = record->words[0], *source = record->words[3];
	int r = 0;

	if (json)
		return print_json(json_pack(
			"{ss so so sI so so*}", "level", level, "path", json_of_optional(path),
			"file", json_of_name(record->words[1]), "offset",
			(json_int_t)record->numbers[1], "text", json_of_name(record->words[2]),
			"source", *source ? json_of_name(source) : NULL));

	printf("%s: ", level);
	if (*path) {
		r = print_name(path);
		fputs(": ", stdout);
	}
	printf("%s (%s at byte %" PRIu64 ")\n", escape(record->words[2]).text,
	       escape(record->words[1]).text, record->numbers[1]);
	return r;
}

static int print_finding(void *context, const struct fs_record *record)
{
	struct findings *findings = context;
	const uint64_t *n = record->numbers;

	if (record->kind == FS_RECORD_PROBLEM)
		return print_problem(record, findings->json);

	findings->problems = n[0];
	findings->healable = n[5];
	if (findings->json)
		return print_json(json_pack("{sI sI sI sI sI sI}", "problems", (json_int_t)n[0],
					    "notes", (json_int_t)n[1], "tables", (json_int_t)n[2],
					    "value_bytes", (json_int_t)n[3], "healed",
					    (json_int_t)n[4], "healable", (json_int_t)n[5]));

	printf("tables: %" PRIu64 ", file data: %s, problems: %" PRIu64, n[2],
	       size_format(n[3]).text, n[0]);
	if (findings->heal)
		printf(", healed: %" PRIu64, n[4]);
	putchar('\n');
	return 0;
}

static const char *advice_after(const struct findings *findings)
{
	if (findings->healable < findings->problems)
		return "the store is damaged; unmount it and run lsmfsck -y";
	return findings->heal
		       ? "nothing is lost, but not all is healed; see above for what that takes"
		       : "damage was found, but nothing is lost; `lsmctl scrub --heal` heals "
			 "any that is not mended yet";
}

int run_scrub(const struct arguments *arguments)
{
	struct findings findings = { .json = arguments->json, .heal = arguments->heal };
	struct call call = {
		.request = { .command = arguments->heal ? FS_COMMAND_HEAL : FS_COMMAND_SCRUB,
			     .numbers = { arguments->rate } },
		.doing = "scrub",
		.phase = "scrubbing",
		.on_record = print_finding,
		.context = &findings,
	};
	int r = call_at(arguments->operands[0], &call);

	if (r >= 0 && findings.problems > 0)
		return fail(-EUCLEAN, "%s: %s", escape(arguments->operands[0]).text,
			    advice_after(&findings));
	return r;
}
