#include "core/view_totals.h"

static int get(const struct fs_view *view, enum key_kind kind, struct lsm_value *ret)
{
	int r = fs_view_get(view, key_of_kind(0, kind), ret);

	return r == 0 ? -EIO : MIN(r, 0);
}

int fs_view_get_superblock(const struct fs_view *view, struct superblock *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return get(view, KEY_SUPERBLOCK, &value)
		       ?: engine_result(superblock_decode(slice_of_value(&value), ret));
}

int fs_view_get_lease(const struct fs_view *view, uint64_t *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return get(view, KEY_LEASE, &value)
		       ?: engine_result(lease_decode(slice_of_value(&value), ret));
}

int fs_view_get_counters(const struct fs_view *view, struct counters *ret)
{
	CLEANUP(lsm_value_release) struct lsm_value value = { 0 };

	return get(view, KEY_COUNTERS, &value)
		       ?: engine_result(counters_decode(slice_of_value(&value), ret));
}
