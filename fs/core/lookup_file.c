#include "core/lookup_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SCAN_SLOTS 1024

static_assert(sizeof(struct lookup_count) == 16, "later releases read these slots");

struct lookup_count *lookup_file_map(struct lookup_file *file, size_t capacity, uint64_t *offset)
{
	size_t size = capacity * sizeof(struct lookup_count);
	uint64_t at = atomic_fetch_add(&file->end, MAX(size, LOOKUP_FILE_ALIGN));
	void *slots;

	/* Allocated now, so that a lack of memory is an error and not a SIGBUS. */
	if (TEMP_FAILURE_RETRY(fallocate(file->fd, 0, (off_t)at, (off_t)size)) < 0)
		return NULL;

	slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file->fd,
		     (off_t)at);
	if (slots == MAP_FAILED) {
		lookup_file_punch(file, at, size);
		return NULL;
	}
	*offset = at;
	return slots;
}

void lookup_file_unmap(struct lookup_count *slots, size_t capacity)
{
	if (slots)
		munmap(slots, capacity * sizeof(*slots));
}

void lookup_file_punch(const struct lookup_file *file, uint64_t offset, uint64_t size)
{
	if (size > 0)
		fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
			  (off_t)size);
}

int lookup_file_scan(int fd, uint64_t end, lookup_slot_fn *visit, void *context)
{
	struct lookup_count slots[SCAN_SLOTS];
	off_t at = 0;

	while ((at = lseek(fd, at, SEEK_DATA)) >= 0 && (uint64_t)at < end) {
		ssize_t size = pread(fd, slots, MIN(sizeof(slots), end - (uint64_t)at), at);

		if (size <= 0)
			return size < 0 ? -errno : -EIO;

		for (size_t i = 0; i < (size_t)size / sizeof(*slots); i++) {
			int r = slots[i].ino != 0 && slots[i].count > 0 ? visit(context, &slots[i])
									: 0;

			if (r < 0)
				return r;
		}
		at += size;
	}
	return at < 0 && errno != ENXIO ? -errno : 0;
}
