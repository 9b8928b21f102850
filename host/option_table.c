#include "option_table.h"

#include "lsm_remote.h"
#include "retention.h"

#define FOLLOW_INTERVAL_MS 10000

#define FIELD(member)                                                                              \
	.offset = offsetof(struct options, member), .width = sizeof(((struct options *)0)->member)
#define STORED .storage = OPTION_STORED
#define LIVE(what) STORED, .effect = OPTION_TUNES_##what
#define REMOTE .storage = OPTION_APPROVED, .effect = OPTION_TUNES_REMOTE
#define KEY .is_private = true, .commas = OPTION_QUOTED_COMMAS
#define LABEL .kind = OPTION_LABEL, .commas = OPTION_QUOTED_COMMAS

static bool is_retention(const char *text)
{
	return retention_parse(text, NULL);
}

/* clang-format off */
const struct option_row option_table[] = {
	{ "ro", OPTION_SWITCH, true, FIELD(fs.lsm.read_only),
	  .help = "write nothing to the store" },
	{ "rw", OPTION_SWITCH, false, FIELD(fs.lsm.read_only) },
	{ "follow", OPTION_SWITCH, true, FIELD(follow),
	  .help = "with ro, on a backup: move on to each new push" },
	{ "follow_interval", OPTION_TIME, FIELD(follow_interval_ms),
	  .help = "look for one this often" },
	{ "snapshot", OPTION_TEXT, FIELD(snapshot), .commas = OPTION_QUOTED_COMMAS,
	  .choices = "NAME",
	  .help = "with ro: mount that snapshot by itself, also beside the live mount" },
	{ "allow_other", OPTION_SWITCH, true, FIELD(allow_other), .help = "let other users in" },
	{ "create", OPTION_SWITCH, true, FIELD(create),
	  .help = "create a missing store even through mount(8)" },
	{ "nocreate", OPTION_SWITCH, false, FIELD(create), .help = "never create the store" },
	{ "encrypt", OPTION_SWITCH, true, FIELD(key.encrypt),
	  .help = "encrypt a new store, and refuse a plain one" },
	{ "keyfile", OPTION_TEXT, FIELD(key.file), KEY, .choices = "FILE",
	  .help = "take the key from this file, and ask nothing" },
	{ "key_command", OPTION_TEXT, FIELD(key.command), KEY, .choices = "COMMAND",
	  .help = "take it from this shell command's output" },
	{ "writeback", OPTION_SWITCH, true, FIELD(fs.writeback), STORED,
	  .help = "let the kernel gather small writes: faster, less safe" },
	{ "supervise", OPTION_SWITCH, true, FIELD(supervise), STORED,
	  .help = "replace the daemon if it dies, and keep the mount working" },
	{ "strictopen", OPTION_SWITCH, true, FIELD(strict_open), STORED,
	  .help = "enforce chattr +i and +a at open(2), not only at write(2)" },
	{ "nopoll", OPTION_SWITCH, true, FIELD(no_polling), STORED,
	  .help = "sleep between requests: less CPU, slower for one busy program" },
	{ "snapshots", OPTION_TEXT, FIELD(snapshots), LIVE(SNAPSHOTS),
	  .commas = OPTION_DIGIT_COMMAS,
	  .help = "take snapshots, and keep so many hourly, daily and weekly ones",
	  .choices = "24h,14d,8w", .accepts = is_retention,
	  .expects = "none, or a list such as 24h,14d,8w: counts from 1 to 9999, each with another "
		     "of the units s, min, h, d, w, mo and y" },
	{ "compress", OPTION_CHOICE, LSM_CODEC_NONE, FIELD(fs.lsm.codec), LIVE(ENGINE),
	  .help = "codec for new data", .choices = "none|lz4|zstd" },
	{ "zstd_level", OPTION_COUNT, FIELD(fs.lsm.zstd_level), LIVE(ENGINE),
	  .help = "from 1, the fastest, to 19, the smallest" },
	{ "parity", OPTION_PARITY, FIELD(fs.lsm.parity), LIVE(ENGINE),
	  .help = "parity for file data; tables have it anyway", .choices = "PERCENT" },
	{ "dedupe", OPTION_SWITCH, true, FIELD(fs.dedupe), LIVE(DEDUPE),
	  .help = "share data that the store has already, as it is written" },
	{ "cache", OPTION_SIZE, FIELD(fs.lsm.cache_size), STORED,
	  .help = "block cache" },
	{ "inode_cache", OPTION_SIZE, FIELD(fs.inode_cache_size), STORED,
	  .help = "attribute cache" },
	{ "prefetch", OPTION_SIZE, FIELD(fs.read_ahead_size), STORED,
	  .help = "memory for reading ahead of programs" },
	{ "size", OPTION_SIZE, FIELD(fs.lsm.capacity), LIVE(ENGINE),
	  .help = "cap on the store's bytes" },
	{ "durability", OPTION_CHOICE, LSM_DURABILITY_BUFFER, FIELD(fs.lsm.durability), STORED,
	  .help = "how far a request gets before its answer", .choices = "buffer|write|sync" },
	{ "compaction", OPTION_CHOICE, LSM_COMPACTION_LEVELED, FIELD(fs.lsm.compaction), STORED,
	  .help = "how tables are merged", .choices = "leveled|tiered" },
	{ "rate", OPTION_SIZE, FIELD(fs.lsm.background_rate), LIVE(ENGINE),
	  .help = "cap on background bytes a second" },
	{ "memtable", OPTION_SIZE, FIELD(fs.lsm.memtable_size), STORED,
	  .help = "size of a memtable" },
	{ "segment", OPTION_SIZE, FIELD(fs.lsm.segment_size), STORED,
	  .help = "size of a log segment" },
	{ "table", OPTION_SIZE, FIELD(fs.lsm.table_size), STORED,
	  .help = "size of a table" },
	{ "block", OPTION_SIZE, FIELD(fs.lsm.block_size), STORED,
	  .help = "size of a table block" },
	{ "inline", OPTION_SIZE, FIELD(fs.lsm.inline_threshold), STORED,
	  .help = "largest value kept in tables" },
	{ "bloom", OPTION_COUNT, FIELD(fs.lsm.bloom_bits), STORED,
	  .help = "filter bits a key" },
	{ "compaction_threads", OPTION_COUNT, FIELD(fs.lsm.compaction_threads), STORED,
	  .help = "compactions at a time" },
	{ "nouring", OPTION_SWITCH, false, FIELD(fs.lsm.io_uring), STORED,
	  .help = "do not use io_uring" },
	{ "scrub_interval", OPTION_TIME, FIELD(scrub_interval_ms), LIVE(SCRUB),
	  .help = "verify and heal the store and its backup this often" },
	{ "scrub_rate", OPTION_SIZE, FIELD(scrub_rate), LIVE(SCRUB),
	  .help = "cap on that scrub's bytes a second" },

	{ "remote", OPTION_TEXT, FIELD(remote.url), REMOTE, .commas = OPTION_QUOTED_COMMAS,
	  .help = "push continuously to this backup, or to s3://BUCKET/PREFIX",
	  .choices = "DIRECTORY" },
	{ "push_interval", OPTION_TIME, FIELD(remote.push_interval_ms), REMOTE,
	  .help = "push each change within this time" },
	{ "local", OPTION_SIZE, FIELD(remote.local_size), REMOTE,
	  .help = "keep about this much on disk, and the rest only in the remote" },
	{ "endpoint", OPTION_TEXT, FIELD(remote.endpoint), REMOTE,
	  .help = "the S3 server", .choices = "URL" },
	{ "credentials", OPTION_TEXT, FIELD(remote.credentials), REMOTE,
	  .help = "its keys, in AWS's format",
	  .choices = "FILE" },
	{ "takeover", OPTION_SWITCH, true, FIELD(remote.takeover),
	  .help = "replace another store as the remote's writer" },
	{ "grace", OPTION_TIME, FIELD(remote.grace_ms), REMOTE,
	  .help = "keep dead objects for this long" },
	{ "unmount_wait", OPTION_TIME, FIELD(remote.unmount_wait_ms), REMOTE,
	  .help = "longest wait for the last push" },
	{ "transfers", OPTION_COUNT, FIELD(remote.transfers), REMOTE,
	  .help = "uploads at a time" },

	{ "relatime", OPTION_SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "atime", OPTION_SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "nostrictatime", OPTION_SWITCH, FS_ATIME_RELATIVE, FIELD(fs.atime) },
	{ "noatime", OPTION_SWITCH, FS_ATIME_NEVER, FIELD(fs.atime) },
	{ "strictatime", OPTION_SWITCH, FS_ATIME_STRICT, FIELD(fs.atime) },
	{ "diratime", OPTION_SWITCH, false, FIELD(fs.no_directory_atime) },
	{ "nodiratime", OPTION_SWITCH, true, FIELD(fs.no_directory_atime) },
	{ "sync", OPTION_SWITCH, true, FIELD(fs.sync) },
	{ "async", OPTION_SWITCH, false, FIELD(fs.sync) },
	{ "dirsync", OPTION_SWITCH, true, FIELD(fs.dirsync) },
	{ "suid", OPTION_SWITCH, true, FIELD(suid) },
	{ "nosuid", OPTION_SWITCH, false, FIELD(suid) },
	{ "dev", OPTION_SWITCH, true, FIELD(dev) },
	{ "nodev", OPTION_SWITCH, false, FIELD(dev) },
	{ "exec", OPTION_SWITCH, true, FIELD(exec) },
	{ "noexec", OPTION_SWITCH, false, FIELD(exec) },
	{ "symfollow", OPTION_SWITCH, false, FIELD(no_symfollow) },
	{ "nosymfollow", OPTION_SWITCH, true, FIELD(no_symfollow) },

	{ "context", LABEL }, { "fscontext", LABEL },
	{ "defcontext", LABEL }, { "rootcontext", LABEL },

	{ "remount", OPTION_SWITCH, true, FIELD(remount) },
	{ "nofail", OPTION_SWITCH, true, FIELD(nofail) },
	{ "sloppy", OPTION_SWITCH, true, FIELD(sloppy) },
	{ 0 },
};

/* For mount(8) and systemd, or without meaning here. One that ends in '=' or '-' is a prefix. */
static const char *const ignored[] = {
	"defaults", "auto", "noauto", "_netdev", "user", "user=", "nouser", "users", "nousers",
	"owner", "noowner", "group", "nogroup", "comment=", "x-", "X-", "helper=", "uhelper=",
	"default_permissions", "norelatime", "lazytime", "nolazytime", "iversion", "noiversion",
	"mand", "nomand", "silent", "loud", "seclabel", "user_id=", "group_id=",
};
/* clang-format on */

void options_init(struct options *options)
{
	struct lsm_remote_options remote;

	*options = (struct options){ .create = true, .exec = true };
	options->follow_interval_ms = FOLLOW_INTERVAL_MS;
	fs_options_init(&options->fs);
	options->scrub_rate = 16 * MIB;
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

const struct option_row *option_find(const char *text)
{
	struct slice name = slice_of(text, strcspn(text, "=,"));

	FOR_EACH_OPTION(row)
		if (slice_equal(name, slice_of_string(row->name)))
			return row;
	return NULL;
}

bool option_is_ignored(const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++) {
		size_t size = strlen(ignored[i]);

		if (strncmp(word, ignored[i], size) == 0 &&
		    (word[size] == '\0' || strchr("=-", ignored[i][size - 1])))
			return true;
	}
	return false;
}
