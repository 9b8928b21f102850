/* lsmctl branch create, list and delete. */
#include "base/escape.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#include <libgen.h>
#include <unistd.h>

int run_branch_create(const struct arguments *arguments)
{
	const char *source = arguments->operands[0];
	struct call call = {
		.request.command = FS_COMMAND_BRANCH_CREATE,
		.doing = "make the branch",
		.phase = "branching",
	};
	struct stat status;

	if (stat(source, &status) == 0 && !S_ISDIR(status.st_mode))
		return fail(-ENOTDIR, "%s is no directory; `lsmctl clone` copies a file",
			    escape(source).text);
	return call_to_copy(&call, source, arguments->operands[1]);
}

static int print_branch(void *context, const struct fs_record *record)
{
	int r;

	printf("%s\t", time_format(record->numbers[0]).text);
	r = print_name(record->words[0]);
	putchar('\t');
	r = r ?: print_name(*record->words[1] ? record->words[1] : "(source gone)");
	putchar('\n');
	return r;
}

static int print_branch_json(void *context, const struct fs_record *record)
{
	return print_json(json_pack("{so so sI}", "path", json_of_name(record->words[0]), "source",
				    json_of_optional(record->words[1]), "created_ns",
				    (json_int_t)record->numbers[0]));
}

int run_branch_list(const struct arguments *arguments)
{
	struct call call = {
		.request.command = FS_COMMAND_BRANCH_LIST,
		.doing = "list the branches",
		.on_record = arguments->json ? print_branch_json : print_branch,
	};

	return call_at(arguments->operands[0], &call);
}

/* The daemon checks only that the caller owns the store, so the kernel is asked about modes. */
static int check_deletion(const struct target *branch, const char *canonical, const char *directory)
{
	struct escaped_text name = escape(branch->path);

	if (branch->status.st_ino >= FS_INO_LIMIT)
		return fail(-EROFS, "%s is part of a snapshot, which never changes", name.text);
	if (strcmp(canonical, branch->mount->point) == 0)
		return fail(-EBUSY, "%s is a mount point; name a branch within a mount", name.text);
	if (access(directory, W_OK | X_OK) < 0)
		return fail(-EACCES, "cannot delete %s: %s", name.text, strerror(errno));
	return 0;
}

static int delete_branch(const struct arguments *arguments, const struct target *branch,
			 const struct target *parent, const char *name)
{
	char doing[sizeof(struct escaped_text) + sizeof("delete ")];
	struct call call = {
		.request = {
			.command = FS_COMMAND_BRANCH_DELETE,
			.numbers = { branch->status.st_ino, parent->status.st_ino },
			.data_size = 1,
			.data = { (arguments->force ? FS_BRANCH_FORCE : 0) |
				  (arguments->dry_run ? FS_BRANCH_DRY_RUN : 0) },
		},
		.doing = doing,
		.phase = "looking for changes",
		.subject = branch->path,
	};
	int r;

	snprintf(doing, sizeof(doing), "delete %s", escape(branch->path).text);
	snprintf(call.request.name, sizeof(call.request.name), "%s", name);
	r = target_call(parent, &call);
	if (r == 0 && arguments->dry_run)
		printf("would delete %s\n", escape(branch->path).text);
	return r;
}

int run_branch_delete(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target branch = { 0 };
	CLEANUP(target_close) struct target parent = { 0 };
	CLEANUP(freep) char *canonical = NULL;
	CLEANUP(freep) char *head = NULL;
	const char *directory;
	int r = target_open(&branch, arguments->operands[0]);

	if (r < 0)
		return r;

	canonical = realpath(branch.path, NULL);
	head = canonical ? strdup(canonical) : NULL;
	if (!head)
		return fail(-EIO, "%s: %s", escape(branch.path).text, strerror(errno));

	directory = dirname(head);
	r = check_deletion(&branch, canonical, directory) ?: target_open(&parent, directory);
	return r ?: delete_branch(arguments, &branch, &parent, strrchr(canonical, '/') + 1);
}
