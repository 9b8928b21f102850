#include "session/timings.h"

#include "base/clock.h"
#include "session/wire.h"

/* The greatest percentile that is reported: 275 seconds. */
#define P99_MAX_NS (UINT64_C(1) << 38)

static const char *const names[SESSION_OPCODES] = {
	[FUSE_LOOKUP] = "lookup",
	[FUSE_FORGET] = "forget",
	[FUSE_GETATTR] = "getattr",
	[FUSE_SETATTR] = "setattr",
	[FUSE_READLINK] = "readlink",
	[FUSE_SYMLINK] = "symlink",
	[FUSE_MKNOD] = "mknod",
	[FUSE_MKDIR] = "mkdir",
	[FUSE_UNLINK] = "unlink",
	[FUSE_RMDIR] = "rmdir",
	[FUSE_RENAME] = "rename",
	[FUSE_LINK] = "link",
	[FUSE_OPEN] = "open",
	[FUSE_READ] = "read",
	[FUSE_WRITE] = "write",
	[FUSE_STATFS] = "statfs",
	[FUSE_RELEASE] = "release",
	[FUSE_FSYNC] = "fsync",
	[FUSE_SETXATTR] = "setxattr",
	[FUSE_GETXATTR] = "getxattr",
	[FUSE_LISTXATTR] = "listxattr",
	[FUSE_REMOVEXATTR] = "removexattr",
	[FUSE_READDIR] = "readdir",
	[FUSE_FSYNCDIR] = "fsyncdir",
	[FUSE_CREATE] = "create",
	[FUSE_IOCTL] = "ioctl",
	[FUSE_BATCH_FORGET] = "batch_forget",
	[FUSE_FALLOCATE] = "fallocate",
	[FUSE_READDIRPLUS] = "readdirplus",
	[FUSE_RENAME2] = "rename2",
	[FUSE_LSEEK] = "lseek",
	[FUSE_COPY_FILE_RANGE] = "copy_file_range",
	[OPCODE_TMPFILE] = "tmpfile",
	[OPCODE_STATX] = "statx",
	[0] = "other",
};

struct stopwatch timings_start(const uint8_t *request)
{
	uint32_t opcode = header_of(request).opcode;

	if (opcode == OPCODE_COPY_FILE_RANGE_64)
		opcode = FUSE_COPY_FILE_RANGE;
	return (struct stopwatch){ opcode < SESSION_OPCODES && names[opcode] ? opcode : 0,
				   clock_ns(CLOCK_MONOTONIC) };
}

void timings_stop(struct timings *timings, struct stopwatch stopwatch)
{
	histogram_add_exclusive(&timings->opcodes[stopwatch.opcode],
				clock_ns(CLOCK_MONOTONIC) - stopwatch.start_ns);
}

void timings_add(struct timings *sum, const struct timings *timings)
{
	for (size_t op = 0; op < SESSION_OPCODES; op++)
		histogram_merge(&sum->opcodes[op], &timings->opcodes[op]);
}

/* The least power of two that 99 in 100 of the durations are below. */
static uint64_t p99_ns(const struct histogram *histogram, uint64_t count)
{
	uint64_t limit_ns = histogram_rank_limit_ns(histogram, count - count / 100);
	uint64_t power_ns = 2;

	while (power_ns <= limit_ns && power_ns < P99_MAX_NS)
		power_ns *= 2;
	return power_ns;
}

size_t timings_summarize(const struct timings *timings, struct request_stats ret[SESSION_OPCODES])
{
	size_t used = 0;

	for (size_t op = 0; op < SESSION_OPCODES; op++) {
		const struct histogram *histogram = &timings->opcodes[op];
		uint64_t count = histogram_count(histogram);

		if (count > 0)
			ret[used++] = (struct request_stats){
				.name = names[op],
				.count = count,
				.total_ns = histogram->total_ns,
				.p99_ns = p99_ns(histogram, count),
			};
	}
	return used;
}
