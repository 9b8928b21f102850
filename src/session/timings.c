#include "session/timings.h"

#include "session/wire.h"

#include <time.h>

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

uint64_t timings_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t peek(const _Atomic uint64_t *counter)
{
	return atomic_load_explicit(counter, memory_order_relaxed);
}

/* With one writer, it needs no locked instruction. */
static void raise_by(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, peek(counter) + amount, memory_order_relaxed);
}

struct stopwatch timings_start(const uint8_t *request)
{
	uint32_t opcode = header_of(request).opcode;

	if (opcode == OPCODE_COPY_FILE_RANGE_64)
		opcode = FUSE_COPY_FILE_RANGE;
	return (struct stopwatch){ opcode < SESSION_OPCODES && names[opcode] ? opcode : 0,
				   timings_now_ns() };
}

void timings_stop(struct timings *timings, struct stopwatch stopwatch)
{
	uint64_t ns = timings_now_ns() - stopwatch.start_ns;
	int bucket = 64 - __builtin_clzll(ns | 1);

	raise_by(&timings->opcodes[stopwatch.opcode].total_ns, ns);
	raise_by(&timings->opcodes[stopwatch.opcode].buckets[MIN(bucket, TALLY_BUCKETS - 1)], 1);
}

void timings_add(struct timings *sum, const struct timings *timings)
{
	for (size_t op = 0; op < SESSION_OPCODES; op++) {
		raise_by(&sum->opcodes[op].total_ns, peek(&timings->opcodes[op].total_ns));
		for (size_t i = 0; i < TALLY_BUCKETS; i++)
			raise_by(&sum->opcodes[op].buckets[i],
				 peek(&timings->opcodes[op].buckets[i]));
	}
}

size_t timings_summarize(const struct timings *timings, struct session_tally ret[SESSION_OPCODES])
{
	size_t count = 0;

	for (size_t op = 0; op < SESSION_OPCODES; op++) {
		const _Atomic uint64_t *buckets = timings->opcodes[op].buckets;
		struct session_tally summary = { names[op],
						 .total_ns = peek(&timings->opcodes[op].total_ns) };
		uint64_t within = 0;

		for (size_t i = 0; i < TALLY_BUCKETS; i++)
			summary.count += peek(&buckets[i]);
		for (size_t i = 0; within < summary.count - summary.count / 100; i++) {
			within += peek(&buckets[i]);
			summary.p99_ns = UINT64_C(1) << i;
		}
		if (summary.count > 0)
			ret[count++] = summary;
	}
	return count;
}
