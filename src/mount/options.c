#include "mount/options.h"

#include "log/log.h"

int options_parse(struct options *options, const char *list)
{
	struct lsm_error error;
	int r = options_apply_list(options, list, &error);

	return r < 0 ? log_error(r, "%s", error.message) : 0;
}

bool options_come_from_mount(const char *list)
{
	return (options_has_word(list, "rw") || options_has_word(list, "ro")) &&
	       (options_has_word(list, "dev") || options_has_word(list, "nodev")) &&
	       (options_has_word(list, "suid") || options_has_word(list, "nosuid"));
}

const char *options_fixed_change(const struct options *running, const struct options *wanted)
{
	struct options allowed = *running;

	if (running->fs.lsm.read_only && !wanted->fs.lsm.read_only)
		return "ro";

	allowed.fs.lsm.read_only = wanted->fs.lsm.read_only;
	allowed.suid = wanted->suid;
	allowed.dev = wanted->dev;
	allowed.exec = wanted->exec;
	allowed.no_symfollow = wanted->no_symfollow;
	allowed.key = wanted->key;
	allowed.key.encrypt = running->key.encrypt;
	allowed.create = wanted->create;
	allowed.remount = wanted->remount;
	allowed.nofail = wanted->nofail;
	allowed.sloppy = wanted->sloppy;
	/* mount(8) repeats the mount table, which says relatime for strictatime too. */
	if (running->fs.atime == FS_ATIME_STRICT && wanted->fs.atime == FS_ATIME_RELATIVE)
		allowed.fs.atime = FS_ATIME_RELATIVE;

	FOR_EACH_OPTION(row)
		if (option_differs(&allowed, wanted, row))
			return row->name;
	return NULL;
}

void options_for_kernel(const struct options *options, struct buffer *out)
{
	const struct {
		bool set;
		const char *word;
	} words[] = {
		{ options->allow_other, "allow_other" },
		{ options->suid, "suid" },
		{ options->dev, "dev" },
		{ !options->exec, "noexec" },
		{ options->fs.sync, "sync" },
		{ options->fs.dirsync, "dirsync" },
		{ options->fs.atime == FS_ATIME_NEVER, "noatime" },
	};

	buffer_printf(out, "%s", options->fs.lsm.read_only ? "ro" : "rw");
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (words[i].set)
			buffer_printf(out, ",%s", words[i].word);
	if (options->labels.size > 0)
		buffer_printf(out, "%s", (const char *)options->labels.data);
}
