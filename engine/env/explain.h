/* How a public function words a failure, from the `cause` that its parts may have filled. */
#pragma once

#include "env/env.h"

/* The cause, or the meaning of `code` if that is empty. */
static inline const char *error_text(const struct lsm_error *cause, int code)
{
	return cause->message[0] ? cause->message : lsm_strerror(code);
}

/*
 * Returns `code`, and if that is a failure sets `error` to "PATH: cannot ACTION: TEXT". `path` is
 * NULL for a store that was given as a storage, and `action` may be NULL too.
 */
static inline int error_explain(struct lsm_error *error, int code, const char *path,
				const char *action, const struct lsm_error *cause)
{
	if (code < 0 && action)
		error_set(error, code, "%s: cannot %s: %s", path ?: "store", action,
			  error_text(cause, code));
	else if (code < 0)
		error_set(error, code, "%s: %s", path ?: "store", error_text(cause, code));
	return code;
}
