#include "core/ino_allocator.h"

#include "base/lock.h"
#include "core/view_totals.h"

static int write_lease(const struct fs_view *live, uint64_t limit, struct lsm_write_options options)
{
	CLEANUP(buffer_release) struct buffer value = { 0 };
	struct fs_key key = key_of_kind(0, KEY_LEASE);

	lease_encode(limit, &value);
	if (value.failed)
		return -ENOMEM;
	return engine_result(
		lsm_put(live->db, key.tree, key.bytes, key.size, value.data, value.size, &options));
}

/* The step grows, so a crash wastes few numbers and a busy mount seldom waits for a sync. */
static int extend_lease(struct ino_allocator *allocator, const struct fs_view *live)
	REQUIRES(allocator->mutex)
{
	uint64_t step = MIN(MAX(allocator->step * 2, LEASE_STEP_MIN), LEASE_STEP_MAX);
	uint64_t limit = MIN(allocator->limit + MAX(step, allocator->expected), INO_HIDDEN);
	int r;

	if (limit <= allocator->limit)
		return -ENOSPC;

	r = write_lease(live, limit,
			(struct lsm_write_options){ .durability = LSM_DURABILITY_SYNC });
	if (r < 0)
		return r;

	allocator->step = step;
	allocator->expected = 0;
	allocator->limit = limit;
	return 0;
}

int ino_allocator_take(struct ino_allocator *allocator, const struct fs_view *live, uint64_t *ret)
{
	WITH_MUTEX(&allocator->mutex);
	int r;

	/* Read at the first use, so that a damaged lease stops only the making of inodes. */
	if (allocator->next == 0) {
		r = fs_view_get_lease(live, &allocator->limit);
		if (r < 0)
			return r;
		allocator->next = allocator->limit;
	}
	if (allocator->next == allocator->limit) {
		r = extend_lease(allocator, live);
		if (r < 0)
			return r;
	}

	*ret = allocator->next++;
	return 0;
}

uint64_t ino_allocator_bound(struct ino_allocator *allocator)
{
	WITH_MUTEX(&allocator->mutex);

	return allocator->next ?: FS_INO_LIMIT;
}

void ino_allocator_expect(struct ino_allocator *allocator, uint64_t count)
{
	WITH_MUTEX(&allocator->mutex);

	allocator->expected = MIN(count, LEASE_EXPECTED_MAX);
}

void ino_allocator_return_unused(struct ino_allocator *allocator, const struct fs_view *live)
{
	WITH_MUTEX(&allocator->mutex);

	if (allocator->next == allocator->limit)
		return;

	allocator->limit = allocator->next;
	write_lease(live, allocator->limit, (struct lsm_write_options){ .use_reserve = true });
}
