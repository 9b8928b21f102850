/* The command diff. */
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

static const char *change_name(uint64_t kind)
{
	static const char *const names[] = {
		[FS_CHANGE_ADDED] = "added",
		[FS_CHANGE_CHANGED] = "changed",
		[FS_CHANGE_REMOVED] = "removed",
		[FS_CHANGE_RENAMED] = "renamed",
	};

	return kind < ARRAY_SIZE(names) ? names[kind] : "unknown";
}

static int print_change(void *context, const struct fs_record *record)
{
	bool is_directory = S_ISDIR(record->numbers[1]);
	int r = 0;

	fputs(change_name(record->numbers[0]), stdout);
	if (*record->words[1])
		r = print_path_field(record->words[1], is_directory);
	if (r >= 0)
		r = print_path_field(record->words[0], is_directory);
	putchar('\n');
	return r;
}

static int print_change_json(void *context, const struct fs_record *record)
{
	return print_json(json_pack("{ss so so sb}", "change", change_name(record->numbers[0]),
				    "path", json_of_name(record->words[0]), "old_path",
				    json_of_optional(record->words[1]), "directory",
				    S_ISDIR(record->numbers[1])));
}

int run_diff(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	const char *from = arguments->operands[1], *to = arguments->operands[2];
	struct call call = {
		.request.command = FS_COMMAND_DIFF,
		.doing = "compare",
		.on_record = arguments->json ? print_change_json : print_change,
	};
	int r = snapshot_check_name(from);

	if (r >= 0 && to)
		r = snapshot_check_name(to);
	if (r >= 0)
		r = target_open(&target, arguments->operands[0]);
	if (r >= 0 && !to)
		r = target_write_back(&target);
	if (r < 0)
		return r;

	snprintf(call.request.name, sizeof(call.request.name), "%s", from);
	snprintf(call.request.path, sizeof(call.request.path), "%s", to ? to : "");
	return target_call(&target, &call);
}
