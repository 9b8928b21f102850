/* The command du. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/snapshot_list.h"

#include <inttypes.h>

struct report {
	const char *path;
	struct fs_usage usage;
	size_t snapshots;
	bool has_range;
	size_t deletable, held; /* in the range */
};

/* The two ends may come in either order. */
static int select_range(struct snapshot_list *list, const struct target *target, const char *first,
			const char *last, struct report *report)
{
	ssize_t a = snapshot_list_find(list, target, first);
	ssize_t b = a >= 0 && last ? snapshot_list_find(list, target, last) : a;

	if (b < 0)
		return (int)b;

	for (ssize_t i = MIN(a, b); i <= MAX(a, b); i++) {
		list->selected[i] = !snapshot_is_held(&list->items[i]);
		report->deletable += list->selected[i];
		report->held += !list->selected[i];
	}
	report->has_range = true;
	return 0;
}

static void print_report(const struct report *report)
{
	const struct fs_usage *usage = &report->usage;

	printf("path       %s\n", escape(report->path).text);
	printf("apparent   %10s  in %" PRIu64 " file%s\n", size_format(usage->apparent).text,
	       usage->files, plural(usage->files));
	printf("stored     %10s\n", size_format(usage->stored).text);
	printf("unshared   %10s  would be freed by removing it\n",
	       size_format(usage->unshared).text);
	printf("snapshots  %10s  of the whole store is only in its %zu snapshot%s\n",
	       size_format(usage->snapshots_only).text, report->snapshots,
	       plural(report->snapshots));
	if (!report->has_range)
		return;

	printf("range      %10s  would be freed by deleting %zu snapshot%s",
	       size_format(usage->selected_only).text, report->deletable,
	       plural(report->deletable));
	if (report->held > 0)
		printf(", which leaves out %zu on hold", report->held);
	putchar('\n');
}

static int print_report_json(const struct report *report)
{
	const struct fs_usage *usage = &report->usage;
	int r = print_json(json_pack(
		"{so sI sI sI sI sI so}", "path", json_of_name(report->path), "files",
		(json_int_t)usage->files, "apparent_bytes", (json_int_t)usage->apparent,
		"stored_bytes", (json_int_t)usage->stored, "unshared_bytes",
		(json_int_t)usage->unshared, "snapshot_bytes", (json_int_t)usage->snapshots_only,
		"range_bytes", json_if_known(report->has_range, (json_int_t)usage->selected_only)));

	return r < 0 ? fail(r, "out of memory") : 0;
}

int run_du(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(snapshot_list_free) struct snapshot_list list = { 0 };
	struct report report = { .path = arguments->operands[0] ?: "." };
	int r = target_open(&target, report.path);

	if (r < 0)
		return r;
	if (target.status.st_ino == FS_SNAPSHOTS_INO)
		return fail(-EINVAL, "name one snapshot in " FS_SNAPSHOTS_NAME
				     ", or the mount point for what they hold together");

	r = snapshot_list_fetch(&list, &target);
	if (r == 0 && arguments->operands[1])
		r = select_range(&list, &target, arguments->operands[1], arguments->operands[2],
				 &report);
	if (r == 0)
		r = target_write_back(&target)
			    ?: snapshot_list_measure(&list, &target, target.status.st_ino,
						     &report.usage);
	if (r < 0)
		return r;

	report.snapshots = list.count;
	if (arguments->json)
		return print_report_json(&report);

	print_report(&report);
	return 0;
}
