#include "merge/verify.h"

#include "extent/scan.h"
#include "lsm_fetch.h"
#include "merge/listener.h"

#define PIECE_SIZE MIB
#define PROGRESS_SIZE (16 * MIB)

static int verify_value(const struct lsm_value *value)
{
	CLEANUP(freep) void *piece = malloc(MIN(value->size, PIECE_SIZE));
	int r = piece ? 0 : -ENOMEM;

	for (size_t offset = 0; offset < value->size && r == 0; offset += PIECE_SIZE)
		r = engine_result(lsm_value_read(value, offset,
						 MIN(value->size - offset, PIECE_SIZE), piece));
	return r;
}

int verify_data(const struct plan *plan, const struct node *node)
{
	CLEANUP(extent_scan_end) struct extent_scan scan = { 0 };
	uint64_t reported = 0;
	struct extent extent;
	int r;

	if (!S_ISREG(node->inode.mode))
		return 0;

	extent_scan_begin(&scan, node->view, node->ino, &node->inode, 0, FS_SIZE_MAX);
	while ((r = extent_scan_next(&scan, &extent)) > 0) {
		/* An inline value was verified with its key. */
		if (extent.value->data || lsm_value_is_evicted(extent.value))
			continue;

		r = verify_value(extent.value);
		/* So that a large file can be interrupted. */
		if (r == 0 && extent.end - reported >= PROGRESS_SIZE) {
			reported = extent.end;
			r = listener_progress(plan->listener, plan->visited);
		}
		if (r < 0)
			break;
	}
	return r;
}
