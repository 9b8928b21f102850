/* `rewrite` and `dedupe`, which both store the files below a path anew. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <inttypes.h>

/* The numbers of FS_RECORD_REWRITTEN. */
enum {
	FILES,
	DATA_BYTES,
	EXTENTS_BEFORE,
	STORED_BEFORE,
	EXTENTS_AFTER,
	STORED_AFTER
};

/* Those of FS_RECORD_DEDUPED, after the same first two. */
enum {
	SHARED_BYTES = DATA_BYTES + 1,
	SAVED_BYTES
};

struct report {
	const struct arguments *arguments;
	uint64_t unreadable;
};

static int print_unreadable(struct report *report, const struct fs_record *record)
{
	CLEANUP(buffer_release) struct buffer path = { 0 };
	const char *top = report->arguments->operands[0], *rest = record->words[0];
	bool has_path = record->numbers[0];
	int r;

	report->unreadable++;
	if (*rest && top[strlen(top) - 1] == '/')
		rest++;
	buffer_printf(&path, "%s%s", top, rest);
	if (path.failed)
		return -ENOMEM;

	if (report->arguments->json)
		return print_json(
			json_pack("{so}", "unreadable",
				  has_path ? json_of_name((const char *)path.data) : json_null()));

	fputs(has_path ? "unreadable: " : "unreadable: something in ", stdout);
	r = print_name((const char *)path.data);
	putchar('\n');
	return r;
}

static int print_totals_json(const struct report *report, const uint64_t *n)
{
	bool dry_run = report->arguments->dry_run;

	return print_json(json_pack(
		"{so sb sI sI sI sI so so sI}", "path",
		json_of_name(report->arguments->operands[0]), "dry_run", dry_run, "files",
		(json_int_t)n[FILES], "data_bytes", (json_int_t)n[DATA_BYTES], "extents_before",
		(json_int_t)n[EXTENTS_BEFORE], "stored_bytes_before", (json_int_t)n[STORED_BEFORE],
		"extents_after", json_if_known(!dry_run, (json_int_t)n[EXTENTS_AFTER]),
		"stored_bytes_after", json_if_known(!dry_run, (json_int_t)n[STORED_AFTER]),
		"unreadable_count", (json_int_t)report->unreadable));
}

static void print_totals(bool dry_run, const uint64_t *n)
{
	printf("%s %" PRIu64 " file%s with %s of data\n", dry_run ? "would rewrite" : "rewrote",
	       n[FILES], plural(n[FILES]), size_format(n[DATA_BYTES]).text);
	if (n[FILES] == 0)
		return;

	printf("%-7s extents: %" PRIu64 ", stored: %s\n", dry_run ? "now" : "before",
	       n[EXTENTS_BEFORE], size_format(n[STORED_BEFORE]).text);
	if (dry_run) {
		printf("That would end their sharing with snapshots and clones, and take up to %s "
		       "more.\n",
		       size_format(n[DATA_BYTES]).text);
		return;
	}
	printf("%-7s extents: %" PRIu64 ", stored: %s\n", "now", n[EXTENTS_AFTER],
	       size_format(n[STORED_AFTER]).text);
	puts("This data is no longer shared with snapshots or clones, which keep the old copy.");
}

static int print_savings(const struct report *report, const uint64_t *n)
{
	if (report->arguments->json)
		return print_json(json_pack(
			"{so sI sI sI sI sI}", "path", json_of_name(report->arguments->operands[0]),
			"files", (json_int_t)n[FILES], "data_bytes", (json_int_t)n[DATA_BYTES],
			"shared_bytes", (json_int_t)n[SHARED_BYTES], "saved_bytes",
			(json_int_t)n[SAVED_BYTES], "unreadable_count",
			(json_int_t)report->unreadable));

	printf("read %" PRIu64 " file%s with %s of data\n", n[FILES], plural(n[FILES]),
	       size_format(n[DATA_BYTES]).text);
	if (n[SHARED_BYTES] == 0)
		puts("found nothing more to share");
	else
		printf("shared %s, which frees up to %s once no snapshot or clone holds the old "
		       "copies\n",
		       size_format(n[SHARED_BYTES]).text, size_format(n[SAVED_BYTES]).text);
	return 0;
}

static int print_record(void *context, const struct fs_record *record)
{
	struct report *report = context;

	if (record->kind == FS_RECORD_UNREADABLE)
		return print_unreadable(report, record);
	if (record->kind == FS_RECORD_DEDUPED)
		return print_savings(report, record->numbers);
	if (report->arguments->json)
		return print_totals_json(report, record->numbers);

	print_totals(report->arguments->dry_run, record->numbers);
	return 0;
}

static int check_subject(const struct target *target, bool dedupe)
{
	mode_t mode = target->status.st_mode;

	if (target->status.st_ino >= FS_SNAPSHOTS_INO)
		return fail(-EROFS,
			    "%s: snapshots never change, so they cannot be %s; "
			    "name a path outside " FS_SNAPSHOTS_NAME,
			    escape(target->path).text, dedupe ? "deduplicated" : "rewritten");
	if (!S_ISREG(mode) && !S_ISDIR(mode))
		return fail(-EINVAL, "%s holds no data; name a regular file or a directory",
			    escape(target->path).text);
	return 0;
}

static int run(const struct arguments *arguments, enum fs_rewrite_mode mode, const char *phase)
{
	CLEANUP(target_close) struct target target = { 0 };
	struct report report = { .arguments = arguments };
	struct call call = {
		.request.command = FS_COMMAND_REWRITE,
		.doing = mode == FS_REWRITE_DEDUPE ? "deduplicate" : "rewrite",
		.phase = phase,
		.subject = arguments->operands[0],
		.on_record = print_record,
		.context = &report,
	};
	int r = target_open(&target, arguments->operands[0]);

	if (r >= 0)
		r = check_subject(&target, mode == FS_REWRITE_DEDUPE);
	if (r >= 0)
		r = target_write_back(&target);
	if (r < 0)
		return r;

	call.request.numbers[0] = target.status.st_ino;
	call.request.numbers[1] = mode;
	r = target_call(&target, &call);
	if (r >= 0 && report.unreadable > 0)
		return fail(-EIO,
			    "%s: what could not be read was left as it is; `lsmctl scrub` "
			    "tells whether it is damaged",
			    escape(arguments->operands[0]).text);
	return r;
}

int run_rewrite(const struct arguments *arguments)
{
	return arguments->dry_run ? run(arguments, FS_REWRITE_DRY_RUN, "measuring")
				  : run(arguments, FS_REWRITE_AFRESH, "rewriting");
}

int run_dedupe(const struct arguments *arguments)
{
	return run(arguments, FS_REWRITE_DEDUPE, "deduplicating");
}
