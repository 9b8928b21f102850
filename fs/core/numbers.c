#include "core/numbers.h"

#include "base/lock.h"
#include "format/totals.h"

static int read_lease(const struct fs_view *live, uint64_t *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };
	int r = fs_view_get(live, key_of_kind(0, KEY_LEASE), &value);

	if (r <= 0)
		return r < 0 ? r : -EIO;
	return engine_result(lease_decode(slice_of_value(&value), ret));
}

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
static int extend_lease(struct numbers *numbers, const struct fs_view *live)
{
	uint64_t step = MIN(MAX(numbers->step * 2, LEASE_STEP_MIN), LEASE_STEP_MAX);
	uint64_t limit = MIN(numbers->limit + step, FS_INO_LIMIT);
	int r;

	if (limit == numbers->limit)
		return -ENOSPC;

	r = write_lease(live, limit,
			(struct lsm_write_options){ .durability = LSM_DURABILITY_SYNC });
	if (r < 0)
		return r;

	numbers->step = step;
	numbers->limit = limit;
	return 0;
}

int numbers_take(struct numbers *numbers, const struct fs_view *live, uint64_t *ret)
{
	WITH_MUTEX(&numbers->mutex);
	int r;

	/* Read only now, so that a damaged lease stops nothing but the making of inodes. */
	if (numbers->next == 0) {
		r = read_lease(live, &numbers->limit);
		if (r < 0)
			return r;
		numbers->next = numbers->limit;
	}
	if (numbers->next == numbers->limit) {
		r = extend_lease(numbers, live);
		if (r < 0)
			return r;
	}

	*ret = numbers->next++;
	return 0;
}

void numbers_return_unused(struct numbers *numbers, const struct fs_view *live)
{
	WITH_MUTEX(&numbers->mutex);

	if (numbers->next == numbers->limit)
		return;

	numbers->limit = numbers->next;
	write_lease(live, numbers->limit, (struct lsm_write_options){ .use_reserve = true });
}
