/* The key slots of a remote, which its head holds in the clear. */
#include "keys/unlock.h"
#include "remote/head.h"

int lsm_slots_fetch(struct lsm_objects *objects, struct lsm_slots **ret, struct lsm_error *error)
{
	CLEANUP(head_release) struct head head = { 0 };
	struct lsm_error cause = { "" };
	int r = head_fetch(objects, NULL, &head, NULL, &cause);

	if (r != -ENOKEY)
		return r == 0 ? 0 : error_set(error, r, "%s", cause.message);
	if (head.slots.size == 0)
		return error_set(error, r, "%s: the store there is encrypted, and has no key slots",
				 objects->url);

	r = slots_decode(buffer_slice(&head.slots), ret);
	if (r == 0)
		return 1;
	return error_set(error, r, "%s: cannot read its key slots: %s", objects->url,
			 lsm_strerror(r));
}
