#include "inspect/entry_scan.h"

void entry_scan_pause(struct entry_scan *scan)
{
	if (scan->iter)
		lsm_iter_free(TAKE(scan->iter));
}

static int next_bucket(struct entry_scan *scan)
{
	struct fs_key lower = key_of_dir_bucket(scan->directory, scan->cookie / DIR_BUCKET_SLOTS);
	struct key_fields key;
	int r;

	if (scan->iter) {
		r = lsm_iter_next(scan->iter);
	} else {
		r = fs_view_scan(scan->view, scan->directory, KEY_DIR_BUCKET, &lower, NULL,
				 &scan->iter);
		if (r >= 0)
			r = lsm_iter_first(scan->iter);
	}

	for (; r > 0 || r == -EUCLEAN; r = lsm_iter_next(scan->iter)) {
		if (scan_parse(r, scan->iter, &key) > 0 && lsm_iter_load(scan->iter) >= 0 &&
		    dir_bucket_decode(slice_of_value(lsm_iter_value(scan->iter)), &scan->bucket) ==
			    0) {
			scan->hash = key.hash;
			return 1;
		}
		scan->damaged = true;
	}
	scan->damaged |= r < 0;
	return r == -ENOMEM ? r : 0;
}

int entry_scan_next(struct entry_scan *scan, struct dir_entry *ret)
{
	int r = scan->iter ? 1 : next_bucket(scan);

	for (; r > 0; r = next_bucket(scan)) {
		for (unsigned slot = 0; slot < DIR_BUCKET_SLOTS; slot++) {
			uint32_t cookie = cookie_of(scan->hash, slot);

			if (scan->bucket.slots[slot].ino != 0 && cookie > scan->cookie) {
				scan->cookie = cookie;
				*ret = scan->bucket.slots[slot];
				return 1;
			}
		}
	}
	return r;
}
