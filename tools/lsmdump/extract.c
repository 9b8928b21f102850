/* The command extract. */
#include "base/escape.h"
#include "base/size.h"
#include "common/progress.h"
#include "fs_store.h"
#include "lsmdump/commands.h"

#include <inttypes.h>
#include <stdio.h>

struct extract_output {
	struct printer *printer;
	struct progress progress;
};

static void show_problem(void *context, const struct fs_extract_problem *problem)
{
	static const char *const kinds[] = {
		[FS_EXTRACT_UNREADABLE] = "unreadable",
		[FS_EXTRACT_UNWRITABLE] = "unwritable",
		[FS_EXTRACT_REFUSED] = "skipped",
	};
	struct extract_output *output = context;
	bool has_range = problem->start < problem->end;

	/* The files matter more than the list, whose failure is told at the end. */
	progress_clear(&output->progress);
	printer_take(
		output->printer,
		LSM_FACT(0, kinds[problem->trouble],
			 lsm_bytes("path", LSM_FIELD_TEXT, problem->path.data, problem->path.size),
			 lsm_text("part", problem->part),
			 lsm_if(problem->name.size > 0,
				lsm_bytes("name", LSM_FIELD_TEXT, problem->name.data,
					  problem->name.size)),
			 lsm_if(has_range, lsm_number("offset", problem->start)),
			 lsm_if(has_range, lsm_number("size", problem->end - problem->start)),
			 lsm_text("cause", strerror(-problem->error))));
}

static void show_progress(void *context, const struct fs_extract_totals *totals)
{
	struct extract_output *output = context;
	char line[64];

	snprintf(line, sizeof(line), "extracted %" PRIu64 " files, %s", totals->files,
		 size_format(totals->bytes).text);
	progress_show(&output->progress, line, 0, 0);
}

static int check_destination(const struct store *store, const char *destination)
{
	CLEANUP(freep) char *canonical = NULL;
	int r = fs_path_canonical(destination, &canonical);

	if (r < 0)
		return complain("%s: %s", escape(destination).text, strerror(-r));
	if (fs_path_within(canonical, store->path))
		return complain("%s lies inside the store; choose another place",
				escape(destination).text);
	return 0;
}

int command_extract(const struct store *store, const struct request *request,
		    struct printer *printer)
{
	struct extract_output output = { .printer = printer };
	const struct fs_extract_options options = { show_problem, show_progress, &output };
	struct fs_extract_totals totals;
	struct fs_resolved found;
	int r = check_destination(store, request->destination);

	if (r == 0)
		r = store_resolve(store, request, &found);
	if (r != 0)
		return r;

	progress_init(&output.progress);
	r = fs_extract((struct fs_source){ store->db, store->snapshot }, request->path, &found,
		       request->destination, &options, &totals);
	progress_clear(&output.progress);
	if (r == -EEXIST)
		return complain("%s exists; name a new place, or for a tree an empty directory",
				escape(request->destination).text);
	if (r < 0)
		return complain("cannot extract to %s: %s", escape(request->destination).text,
				strerror(-r));

	r = printer_take(printer, LSM_FACT(0, "extracted", lsm_number("files", totals.files),
					   lsm_number("bytes", totals.bytes),
					   lsm_number("problems", totals.problems)));
	if (r == 0 && totals.problems > 0) {
		complain("%s is incomplete: all but what is listed was saved",
			 escape(request->destination).text);
		return EXIT_DAMAGE;
	}
	return status_of(store->path, r);
}
