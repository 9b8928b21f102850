/* The command history. */
#include "base/size.h"
#include "fs_snapshot.h"
#include "fs_versions.h"
#include "lsmctl/commands.h"
#include "lsmctl/output.h"
#include "lsmctl/target.h"

#define ROW "%-19s  %-19s  %12s  %s\n"

struct listing {
	bool json;
	uint64_t versions;
};

/* As in FS_RECORD_VERSION. */
struct version {
	uint64_t state, taken_ns, mode, size;
	int64_t mtime_s, mtime_ns;
};

static const char *type_name(const struct version *version)
{
	if (version->state != FS_VERSION_EXISTS)
		return version->state == FS_VERSION_DELETED ? "deleted" : "unreadable";
	if (S_ISDIR(version->mode))
		return "directory";
	if (S_ISLNK(version->mode))
		return "symlink";
	return S_ISREG(version->mode) ? "file" : "special";
}

/* Only a row that can be restored has a name, which is shown as a shell takes it. */
static int print_row(const struct version *version, const char *snapshot)
{
	CLEANUP(buffer_release) struct buffer name = { 0 };
	bool exists = version->state == FS_VERSION_EXISTS;
	bool has_time = exists && (uint64_t)version->mtime_s < UINT64_MAX / NS_PER_S;

	escape_append_word(&name, exists && *snapshot ? snapshot : "-");
	if (name.failed)
		return -ENOMEM;

	printf(ROW, *snapshot ? time_format(version->taken_ns).text : "now",
	       has_time ? time_format((uint64_t)version->mtime_s * NS_PER_S).text : "-",
	       S_ISREG(version->mode) ? size_format(version->size).text : type_name(version),
	       (const char *)name.data);
	return 0;
}

static int print_row_json(const struct version *version, const char *snapshot)
{
	bool exists = version->state == FS_VERSION_EXISTS;
	bool has_time = exists && version->mtime_s > INT64_MIN / (int64_t)NS_PER_S &&
			version->mtime_s < INT64_MAX / (int64_t)NS_PER_S;
	int64_t mtime_ns = has_time ? version->mtime_s * (int64_t)NS_PER_S + version->mtime_ns : 0;

	return print_json(
		json_pack("{so so ss so so}", "snapshot", json_of_optional(snapshot), "created_ns",
			  json_if_known(*snapshot, (int64_t)version->taken_ns), "type",
			  type_name(version), "size", json_if_known(exists, (int64_t)version->size),
			  "mtime_ns", json_if_known(has_time, mtime_ns)));
}

static int print_version(void *context, const struct fs_record *record)
{
	const uint64_t *n = record->numbers;
	struct version version = { n[0], n[1], n[2], n[3], (int64_t)n[4], (int64_t)n[5] };
	struct listing *listing = context;

	if (listing->versions++ == 0 && !listing->json)
		printf(ROW, "TAKEN", "MODIFIED", "SIZE", "SNAPSHOT");
	if (listing->json)
		return print_row_json(&version, record->words[0]);

	return print_row(&version, record->words[0]);
}

/* A path within a snapshot stands for the same path in the live tree. */
static const char *without_snapshot(const char *path)
{
	if (!fs_path_within(path, "/" FS_SNAPSHOTS_NAME))
		return path;

	path += strlen("/" FS_SNAPSHOTS_NAME);
	return *path ? strchrnul(path + 1, '/') : NULL;
}

int run_history(const struct arguments *arguments)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(buffer_release) struct buffer inner = { 0 };
	struct listing listing = { .json = arguments->json };
	struct call call = {
		.request.command = FS_COMMAND_VERSIONS,
		.doing = "list the versions",
		.phase = "searching",
		.on_record = print_version,
		.context = &listing,
	};
	const char *path;
	int r = target_locate(&target, arguments->operands[0], &inner);

	if (r < 0)
		return r;

	path = without_snapshot(inner.size > 0 ? (const char *)inner.data : "");
	if (!path)
		return fail(-EINVAL,
			    FS_SNAPSHOTS_NAME " has no versions; try `lsmctl snapshot list`");

	snprintf(call.request.path, sizeof(call.request.path), "%s", path);
	r = target_write_back(&target) ?: target_call(&target, &call);
	if (r == 0 && listing.versions == 0)
		return fail(-ENOENT, "%s does not exist, and no snapshot has it",
			    escape(arguments->operands[0]).text);
	return r;
}
