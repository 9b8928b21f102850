/* The command fetch. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsm_fetch.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

static int print_outcome(void *context, const struct fs_record *record)
{
	const struct arguments *arguments = context;
	uint64_t held = record->numbers[0], moved = record->numbers[1], room = record->numbers[2];
	const char *path = arguments->operands[0];

	if (arguments->json)
		return print_json(json_pack("{so sb sI sI so}", "path", json_of_name(path),
					    "dry_run", arguments->dry_run, "fetched_bytes",
					    (json_int_t)moved, "held_bytes", (json_int_t)held,
					    "room_bytes",
					    json_if_known(room != UINT64_MAX, (json_int_t)room)));

	if (arguments->dry_run)
		printf("would fetch %s for %s\n", size_format(moved).text, escape(path).text);
	else
		printf("fetched %s; %s now reads without the remote\n", size_format(moved).text,
		       escape(path).text);
	if (room != UINT64_MAX)
		printf("It takes %s of the %s that is kept for fetched data, for up to %d days.\n",
		       size_format(held).text, size_format(room).text, LSM_FETCH_KEEP_DAYS);
	return 0;
}

int run_fetch(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = {
		.request.command = FS_COMMAND_FETCH,
		.doing = "fetch",
		.phase = "fetching",
		.subject = arguments->operands[0],
		.on_record = print_outcome,
		.context = (void *)arguments,
	};
	int r = target_open(&target, arguments->operands[0]);

	if (r >= 0 && target.status.st_ino == FS_SNAPSHOTS_INO)
		r = fail(-EINVAL, "%s holds all snapshots; name one of them",
			 escape(target.path).text);
	if (r >= 0)
		r = target_write_back(&target);
	if (r < 0)
		return r;

	call.request.numbers[0] = target.status.st_ino;
	call.request.numbers[1] = arguments->dry_run;
	return target_call(&target, &call);
}
