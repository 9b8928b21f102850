/* Finds out whether the server honours conditional writes, by making some that must fail. */
#include "remote/push/session.h"

#define PROBE_NAME "probe"
#define PROBE_TEXT "This object shows whether the server honours conditional writes.\n"

/* The same tag but for one digit, so that a server has no reason to reject its form. */
static void spoil(struct lsm_object_tag *tag)
{
	char *digit = tag->text + strcspn(tag->text, "0123456789abcdefABCDEF");

	if (*digit)
		*digit = *digit == '0' ? '1' : '0';
	else
		strcpy(tag->text, "\"0\"");
}

int session_probe(struct session *session)
{
	static const enum lsm_put_condition failing[] = { LSM_PUT_IF_ABSENT, LSM_PUT_IF_MATCH };
	struct lsm_object_put put = { PROBE_NAME, PROBE_TEXT, .size = strlen(PROBE_TEXT) };
	struct lsm_objects *objects = session->objects;
	int r;

	if (session->probed)
		return 0;

	r = objects->ops->put(objects, &put, &session->error);
	if (r != 0)
		return r;

	spoil(&put.tag);
	for (size_t i = 0; i < ARRAY_SIZE(failing); i++) {
		struct lsm_object_put doomed = put;

		doomed.condition = failing[i];
		r = objects->ops->put(objects, &doomed, &session->error);
		if (r == 0)
			return error_set(
				&session->error, -EOPNOTSUPP,
				"%s: the server ignores conditional writes (%s), so two "
				"writers could destroy the store there; use another server",
				objects->url, i == 0 ? "If-None-Match" : "If-Match");
		if (r != -EEXIST)
			return r;
	}
	session->error.message[0] = '\0';
	session->probed = true;
	return 0;
}
