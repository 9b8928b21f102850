/* The command info. */
#include "base/size.h"
#include "lsmctl/commands.h"
#include "lsmctl/origin.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <inttypes.h>

static int keep_numbers(void *context, const struct fs_record *record)
{
	memcpy(context, record->numbers, sizeof(record->numbers));
	return 0;
}

static int print_info(const struct arguments *arguments, const struct target *target,
		      const uint64_t layout[6], const struct origin *origin)
{
	uint64_t size = layout[0], data = layout[1], stored = layout[4];
	uint64_t extents = layout[2], inline_extents = layout[3], ino = target->status.st_ino;
	double ratio = stored > 0 ? (double)data / (double)stored : 1;
	const char *path = arguments->operands[0];

	if (arguments->json)
		return origin_print_json(
			origin,
			json_pack("{so so sI sI sI sI sI sI sf sI}", "path", json_of_name(path),
				  "store", json_of_name(target->mount->store), "inode",
				  (json_int_t)ino, "size", (json_int_t)size, "data_bytes",
				  (json_int_t)data, "extents", (json_int_t)extents,
				  "inline_extents", (json_int_t)inline_extents, "stored_bytes",
				  (json_int_t)stored, "compression", ratio, "evicted_bytes",
				  (json_int_t)layout[5]));

	printf("path         %s\n", escape(path).text);
	printf("store        %s\n", escape(target->mount->store).text);
	origin_print(origin);
	printf("inode        %" PRIu64 "\n", ino);
	printf("size         %s, of which %s are holes\n", size_format(size).text,
	       size_format(size - MIN(data, size)).text);
	printf("extents      %" PRIu64 ", of which %" PRIu64 " are in the tables\n", extents,
	       inline_extents);
	printf("stored       %s\n", size_format(stored).text);
	printf("compression  %.2fx\n", ratio);
	if (layout[5] > 0)
		printf("evicted      %s, which `lsmctl fetch` brings back\n",
		       size_format(layout[5]).text);
	return 0;
}

int run_info(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct origin origin = { 0 };
	uint64_t layout[6] = { 0 };
	struct call call = {
		.request.command = FS_COMMAND_LAYOUT,
		.doing = "read the file's extents",
		.subject = arguments->operands[0],
		.on_record = keep_numbers,
		.context = layout,
	};
	int r = target_open(&target, arguments->operands[0]);

	if (r >= 0)
		r = origin_fetch(&target, &origin);
	if (r < 0)
		return r;
	if (!S_ISREG(target.status.st_mode) && origin_is_known(&origin))
		return origin_print_alone(&origin, &target, arguments->json);
	if (!S_ISREG(target.status.st_mode))
		return fail(-EINVAL,
			    "%s is no regular file; `lsmctl stats` describes the store, and "
			    "`lsmctl fetch --dry-run` says what of a tree is evicted",
			    escape(arguments->operands[0]).text);

	call.request.numbers[0] = target.status.st_ino;
	r = target_write_back(&target);
	if (r >= 0)
		r = target_call(&target, &call);
	if (r < 0)
		return r;

	r = print_info(arguments, &target, layout, &origin);
	return r < 0 ? fail(r, "out of memory") : 0;
}
