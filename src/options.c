#include "options.h"

#include "base/duration.h"
#include "base/escape.h"
#include "base/size.h"
#include "log/log.h"
#include "lsm_remote.h"

#define MS_PER_HOUR (60 * 60 * 1000)

enum kind {
	SWITCH, /* stores `value` */
	CHOICE, /* stores the position in `choices` plus `value` */
	SIZE,
	COUNT,
	TIME, /* stores milliseconds */
	TEXT, /* `choices` says what of */
	LABEL,
};

struct setting {
	const char *name;
	enum kind kind;
	unsigned value;
	size_t offset, width; /* of the field in struct options */
	const char *help;     /* NULL keeps it out of --help */
	const char *choices;
};

#define FIELD(member)                                                                              \
	.offset = offsetof(struct options, member), .width = sizeof(((struct options *)0)->member)

/* clang-format off */
static const struct setting table[] = {
	{ "ro", SWITCH, true, FIELD(fs.lsm.read_only), .help = "write nothing to the store" },
	{ "rw", SWITCH, false, FIELD(fs.lsm.read_only) },
	{ "allow_other", SWITCH, true, FIELD(allow_other), .help = "let other users in" },
	{ "create", SWITCH, true, FIELD(create),
	  .help = "create a missing store even through mount(8)" },
	{ "nocreate", SWITCH, false, FIELD(create), .help = "never create the store" },
	{ "writeback", SWITCH, true, FIELD(fs.writeback),
	  .help = "let the kernel gather small writes: faster, less safe" },
	{ "strictopen", SWITCH, true, FIELD(strict_open),
	  .help = "enforce chattr +i and +a at open(2), not only at write(2)" },
	{ "nopoll", SWITCH, true, FIELD(no_polling),
	  .help = "sleep between requests: less CPU, slower for one busy program" },
	{ "compress", CHOICE, LSM_CODEC_NONE, FIELD(fs.lsm.codec),
	  .help = "codec for new data", .choices = "none|lz4|zstd" },
	{ "cache", SIZE, FIELD(fs.lsm.cache_size), .help = "block cache" },
	{ "inode_cache", SIZE, FIELD(fs.inode_cache_size), .help = "attribute cache" },
	{ "size", SIZE, FIELD(fs.lsm.capacity), .help = "cap on the store's bytes" },
	{ "durability", CHOICE, LSM_DURABILITY_BUFFER, FIELD(fs.lsm.durability),
	  .help = "how far a request gets before its answer", .choices = "buffer|write|sync" },
	{ "compaction", CHOICE, LSM_COMPACTION_LEVELED, FIELD(fs.lsm.compaction),
	  .help = "how tables are merged", .choices = "leveled|tiered" },
	{ "rate", SIZE, FIELD(fs.lsm.background_rate),
	  .help = "cap on background bytes a second" },
	{ "memtable", SIZE, FIELD(fs.lsm.memtable_size), .help = "size of a memtable" },
	{ "segment", SIZE, FIELD(fs.lsm.segment_size), .help = "size of a log segment" },
	{ "table", SIZE, FIELD(fs.lsm.table_size), .help = "size of a table" },
	{ "block", SIZE, FIELD(fs.lsm.block_size), .help = "size of a table block" },
	{ "inline", SIZE, FIELD(fs.lsm.inline_threshold),
	  .help = "largest value kept in tables" },
	{ "bloom", COUNT, FIELD(fs.lsm.bloom_bits), .help = "filter bits a key" },
	{ "compaction_threads", COUNT, FIELD(fs.lsm.compaction_threads),
	  .help = "compactions at a time" },
	{ "nouring", SWITCH, false, FIELD(fs.lsm.io_uring), .help = "do not use io_uring" },

	{ "remote", TEXT, FIELD(remote.url), .help = "push to this bucket continuously",
	  .choices = "s3://BUCKET/PREFIX" },
	{ "push_interval", TIME, FIELD(remote.push_interval_ms),
	  .help = "push each change within this time" },
	{ "local", SIZE, FIELD(remote.local_size),
	  .help = "keep about this much on disk, and the rest only in the bucket" },
	{ "endpoint", TEXT, FIELD(remote.endpoint), .help = "the S3 server", .choices = "URL" },
	{ "credentials", TEXT, FIELD(remote.credentials), .help = "its keys, in AWS's format",
	  .choices = "FILE" },
	{ "takeover", SWITCH, true, FIELD(remote.takeover),
	  .help = "replace another store as the bucket's writer" },
	{ "grace", TIME, FIELD(remote.grace_ms), .help = "keep dead objects for this long" },
	{ "unmount_wait", TIME, FIELD(remote.unmount_wait_ms),
	  .help = "longest wait for the last push" },
	{ "transfers", COUNT, FIELD(remote.transfers), .help = "uploads at a time" },

	{ "relatime", SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "atime", SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "nostrictatime", SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "noatime", SWITCH, FS_ATIME_NEVER, FIELD(fs.atime) },
	{ "strictatime", SWITCH, FS_ATIME_STRICT, FIELD(fs.atime) },
	{ "diratime", SWITCH, false, FIELD(fs.no_directory_atime) },
	{ "nodiratime", SWITCH, true, FIELD(fs.no_directory_atime) },
	{ "sync", SWITCH, true, FIELD(fs.sync) },
	{ "async", SWITCH, false, FIELD(fs.sync) },
	{ "dirsync", SWITCH, true, FIELD(fs.dirsync) },
	{ "suid", SWITCH, true, FIELD(suid) },
	{ "nosuid", SWITCH, false, FIELD(suid) },
	{ "dev", SWITCH, true, FIELD(dev) },
	{ "nodev", SWITCH, false, FIELD(dev) },
	{ "exec", SWITCH, true, FIELD(exec) },
	{ "noexec", SWITCH, false, FIELD(exec) },
	{ "symfollow", SWITCH, false, FIELD(no_symfollow) },
	{ "nosymfollow", SWITCH, true, FIELD(no_symfollow) },

	{ "context", .kind = LABEL }, { "fscontext", .kind = LABEL },
	{ "defcontext", .kind = LABEL }, { "rootcontext", .kind = LABEL },

	{ "remount", SWITCH, true, FIELD(remount) },
	{ "nofail", SWITCH, true, FIELD(nofail) },
	{ "sloppy", SWITCH, true, FIELD(sloppy) },
};

/* For mount(8) and systemd, or without meaning here. One that ends in '=' or '-' is a prefix. */
static const char *const ignored[] = {
	"defaults", "auto", "noauto", "_netdev", "user", "user=", "nouser", "users", "nousers",
	"owner", "noowner", "group", "nogroup", "comment=", "x-", "X-", "helper=", "uhelper=",
	"default_permissions", "norelatime", "lazytime", "nolazytime", "iversion", "noiversion",
	"mand", "nomand", "silent", "loud", "seclabel", "user_id=", "group_id=",
};
/* clang-format on */

static void store(struct options *options, const struct setting *option, uint64_t value)
{
	void *field = (char *)options + option->offset;
	uint32_t narrow = (uint32_t)value;
	bool flag = value != 0;

	if (option->width == sizeof(flag))
		memcpy(field, &flag, sizeof(flag));
	else if (option->width == sizeof(narrow))
		memcpy(field, &narrow, sizeof(narrow));
	else
		memcpy(field, &value, sizeof(value));
}

/* Not for a bool. */
static uint64_t load(const struct options *options, const struct setting *option)
{
	const void *field = (const char *)options + option->offset;
	uint64_t wide = 0;
	uint32_t narrow = 0;

	memcpy(option->width == sizeof(narrow) ? (void *)&narrow : &wide, field, option->width);
	return wide | narrow;
}

/* The word at `position` in "a|b|c", or an empty slice. */
static struct slice choice_at(const char *choices, uint64_t position)
{
	for (; position > 0 && *choices; position--) {
		choices += strcspn(choices, "|");
		choices += *choices == '|';
	}
	return slice_of(choices, strcspn(choices, "|"));
}

static bool parse_choice(const struct setting *option, const char *text, uint64_t *ret)
{
	struct slice word;

	for (uint64_t i = 0; (word = choice_at(option->choices, i)).size > 0; i++) {
		if (slice_equal(word, slice_of_string(text))) {
			*ret = i + option->value;
			return true;
		}
	}
	return false;
}

static bool parse_value(const struct setting *option, const char *text, uint64_t *ret)
{
	if (option->kind == CHOICE)
		return parse_choice(option, text, ret);
	if (option->kind == COUNT && text[strspn(text, "0123456789")] != '\0')
		return false;

	return (option->kind == TIME ? duration_parse : size_parse)(text, ret) == 0 &&
	       (option->width == sizeof(*ret) || *ret <= UINT32_MAX);
}

static const char *expectation(const struct setting *option)
{
	if (option->kind == CHOICE)
		return option->choices;
	if (option->kind == TIME)
		return "a time such as 90s, 15m or 7d";
	return option->kind == SIZE ? "a size such as 512M or 1.5GiB" : "a whole number";
}

static int add_label(struct options *options, const struct setting *option, const char *word)
{
	const char *quote = strchr(word, '"');

	if (quote && !strchr(quote + 1, '"'))
		return log_error(-EINVAL, "option %s= lacks its closing quote", option->name);

	buffer_printf(&options->labels, ",");
	for (const char *c = word; *c; c++)
		buffer_printf(&options->labels, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
	return buffer_status(&options->labels) < 0 ? log_error(-ENOMEM, "out of memory") : 0;
}

static int apply(struct options *options, const struct setting *option, const char *word)
{
	const char *equals = strchr(word, '=');
	uint64_t value = option->value;

	switch (option->kind) {
	case LABEL:
		return add_label(options, option, word);
	case TEXT:
		/* Not repeated, for a mistaken one may hold a key. */
		if (!equals || !equals[1] || strlen(equals + 1) >= option->width)
			return log_error(-EINVAL, "option %s= takes %s, of under %zu bytes",
					 option->name, option->choices, option->width);
		strncpy((char *)options + option->offset, equals + 1, option->width);
		return 0;
	case SWITCH:
		if (equals)
			return log_error(-EINVAL, "option '%s' takes no value", option->name);
		break;
	default:
		if (!equals || !parse_value(option, equals + 1, &value))
			return log_error(-EINVAL, "option '%s': %s= takes %s", escape(word).text,
					 option->name, expectation(option));
	}
	store(options, option, value);
	return 0;
}

static bool is_ignored(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++) {
		size_t size = strlen(ignored[i]);

		if (strncmp(word, ignored[i], size) == 0 &&
		    (word[size] == '\0' || strchr("=-", ignored[i][size - 1])))
			return true;
	}
	return false;
}

/* The one that the text starts with, or NULL. */
static const struct setting *find_setting(const char *text)
{
	struct slice name = slice_of(text, strcspn(text, "=,"));

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (slice_equal(name, slice_of_string(table[i].name)))
			return &table[i];
	return NULL;
}

/* Of the first word. SELinux's categories are set apart by commas, so a label may be quoted. */
static size_t word_size(const char *list)
{
	const struct setting *option = find_setting(list);
	bool quoted = false;
	size_t size;

	for (size = 0; list[size] && (quoted || list[size] != ','); size++)
		if (list[size] == '"' && option && option->kind == LABEL)
			quoted = !quoted;
	return size;
}

static int parse_word(struct options *options, const char *word)
{
	struct slice name = slice_of(word, strcspn(word, "="));
	const struct setting *option = find_setting(word);

	if (option)
		return apply(options, option, word);
	if (is_ignored(word) || options->sloppy)
		return 0;
	return log_error(-EINVAL, "unknown option '%s'; `lsmfs --help` lists the options",
			 escape_slice(name).text);
}

int options_parse(struct options *options, const char *list)
{
	CLEANUP(freep) char *copy = strdup(list);

	buffer_printf(&options->given, ",%s", list);
	if (!copy || buffer_status(&options->given) < 0)
		return log_error(-ENOMEM, "out of memory");

	for (char *word = copy, *next; *word; word = next) {
		size_t size = word_size(word);
		int r;

		next = word + size + (word[size] == ',');
		word[size] = '\0';
		r = size > 0 ? parse_word(options, word) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

bool options_has_word(const char *list, const char *word)
{
	for (; *list; list += *list == ',') {
		struct slice next = slice_of(list, word_size(list));

		if (slice_equal(next, slice_of_string(word)))
			return true;
		list += next.size;
	}
	return false;
}

bool options_come_from_mount(const char *list)
{
	return (options_has_word(list, "rw") || options_has_word(list, "ro")) &&
	       (options_has_word(list, "dev") || options_has_word(list, "nodev")) &&
	       (options_has_word(list, "suid") || options_has_word(list, "nosuid"));
}

void options_init(struct options *options)
{
	struct lsm_remote_options remote;

	*options = (struct options){ .create = true, .exec = true };
	fs_options_init(&options->fs);
	lsm_remote_options_init(&remote);
	options->remote.push_interval_ms = remote.push_interval_ms;
	options->remote.unmount_wait_ms = remote.close_wait_ms;
	options->remote.transfers = remote.transfer.transfers;
	options->remote.grace_ms = remote.transfer.grace_s * 1000;
}

void options_release(struct options *options)
{
	buffer_release(&options->labels);
	buffer_release(&options->given);
}

const char *options_given(const struct options *options)
{
	return options->given.size > 0 ? (const char *)options->given.data : "";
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
	allowed.create = wanted->create;
	allowed.remount = wanted->remount;
	allowed.nofail = wanted->nofail;
	allowed.sloppy = wanted->sloppy;
	/* mount(8) repeats the mount table, which says relatime for strictatime too. */
	if (running->fs.atime == FS_ATIME_STRICT && wanted->fs.atime == FS_ATIME_RELATIVE)
		allowed.fs.atime = FS_ATIME_RELATIVE;

	for (const struct setting *option = table; option < table + ARRAY_SIZE(table); option++)
		if (memcmp((const char *)&allowed + option->offset,
			   (const char *)wanted + option->offset, option->width) != 0)
			return option->name;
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

static void print_default(FILE *out, const struct options *defaults, const struct setting *option)
{
	uint64_t value = load(defaults, option);

	if (option->kind == CHOICE) {
		/* LSM_DURABILITY_DEFAULT lies before the choices, and stands for the second. */
		struct slice word = choice_at(option->choices,
					      value >= option->value ? value - option->value : 1);

		fprintf(out, " (%.*s)", (int)word.size, (const char *)word.data);
	} else if (option->kind == COUNT) {
		fprintf(out, " (%u)", (unsigned)value);
	} else if (option->kind == TIME) {
		bool in_hours = value >= MS_PER_HOUR;

		fprintf(out, " (%g%s)", (double)value / (in_hours ? 3600e3 : 1e3),
			in_hours ? "h" : "s");
	} else if (value > 0) {
		fprintf(out, " (%s)", size_format(value).text);
	}
}

void options_print_help(FILE *out)
{
	struct options defaults;

	options_init(&defaults);
	for (const struct setting *option = table; option < table + ARRAY_SIZE(table); option++) {
		const char *value = option->kind == SIZE   ? "SIZE"
				    : option->kind == TIME ? "TIME"
							   : "N";
		char usage[64];

		if (!option->help)
			continue;

		if (option->kind == SWITCH)
			snprintf(usage, sizeof(usage), "%s", option->name);
		else
			snprintf(usage, sizeof(usage), "%s=%s", option->name,
				 option->kind == CHOICE || option->kind == TEXT ? option->choices
										: value);
		fprintf(out, "  %-29s %s", usage, option->help);
		if (option->kind != SWITCH && option->kind != TEXT)
			print_default(out, &defaults, option);
		fputc('\n', out);
	}
}
