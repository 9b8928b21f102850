/* sync, compact and restart. */
#include "lsmctl/commands.h"
#include "lsmctl/target.h"

int run_sync(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct call call = { .request.command = FS_COMMAND_SYNC, .doing = "sync" };
	int r = target_open(&target, arguments->operands[0]);

	if (arguments->remote) {
		call.request.command = FS_COMMAND_AWAIT_PUSH;
		call.request.numbers[0] = arguments->timeout_ms;
		call.phase = "pushing";
	}
	if (r >= 0)
		r = target_write_back(&target);
	return r < 0 ? r : target_call(&target, &call);
}

int run_compact(const struct arguments *arguments)
{
	struct call call = { .request.command = FS_COMMAND_COMPACT, .doing = "compact" };

	return call_at(arguments->operands[0], &call);
}

int run_restart(const struct arguments *arguments)
{
	struct call call = { .request.command = FS_COMMAND_RESTART, .doing = "restart" };

	return call_at(arguments->operands[0], &call);
}
