#include "snapshot/pinned_view.h"

#include <assert.h>

int pinned_view_open(struct pinned_view *pinned, struct fs *fs, uint64_t id)
{
	int r;

	assert(!pinned->named && !pinned->present);
	r = id != 0 ? snapshot_pin(fs, id, &pinned->named)
		    : engine_result(lsm_snapshot_new(fs->live.db, &pinned->present));
	if (r < 0)
		return r;

	pinned->view.db = fs->live.db;
	if (id != 0)
		pinned->view.snapshot = pinned->named->handle;
	else
		pinned->view.snapshot = fs->live.snapshot ?: pinned->present;
	return 0;
}

int pinned_view_open_named(struct pinned_view *pinned, struct fs *fs, const char *name)
{
	uint64_t id = name ? snapshot_id_of(fs, name) : 0;
	int r = name && id == 0 ? -ENOENT : pinned_view_open(pinned, fs, id);

	return r == -ESTALE ? -ENOENT : r;
}

void pinned_view_close(struct pinned_view *pinned)
{
	if (pinned->named)
		snapshot_unpin(TAKE(pinned->named));
	lsm_snapshot_release(TAKE(pinned->present));
}
