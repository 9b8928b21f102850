#include "snapshot/moment.h"

int moment_open(struct moment *moment, struct fs *fs, uint64_t id)
{
	int r = id != 0 ? snapshot_pin(fs, id, &moment->named)
			: engine_result(lsm_snapshot_new(fs->live.db, &moment->present));

	if (r < 0)
		return r;

	moment->view.db = fs->live.db;
	moment->view.snapshot = id != 0 ? moment->named->handle : moment->present;
	return 0;
}

int moment_open_named(struct moment *moment, struct fs *fs, const char *name)
{
	uint64_t id = name ? snapshot_id_of(fs, name) : 0;
	int r = name && id == 0 ? -ENOENT : moment_open(moment, fs, id);

	return r == -ESTALE ? -ENOENT : r;
}

void moment_close(struct moment *moment)
{
	if (moment->named)
		snapshot_unpin(TAKE(moment->named));
	lsm_snapshot_release(TAKE(moment->present));
}
