/*
 * Finds out whether the server honours conditional writes, by making one that must succeed
 * and some that must fail.
 *
 * Ceph's gateway and some others send a tag in quotes, but match it only without them. Bare
 * tags are used if the tag as it came does not match, and then they must pass the same test.
 */
#include "backup/push/session.h"

#define PROBE_NAME "probe"
#define PROBE_TEXT "This object shows whether the server honours conditional writes.\n"
/* Where equal bytes get new tags, a lost reply or another's probe makes a sound match fail. */
#define MATCH_TRIES 3

struct lsm_object_tag session_tag_to_match(const struct session *session, struct lsm_object_tag tag)
{
	size_t size = strlen(tag.text);

	if (session->bare_tags && size > 2 && tag.text[0] == '"' && tag.text[size - 1] == '"') {
		memmove(tag.text, tag.text + 1, size - 2);
		tag.text[size - 2] = '\0';
	}
	return tag;
}

/* The same tag but for one digit, so that a server has no reason to reject its form. */
static void make_mismatch(struct lsm_object_tag *tag)
{
	char *digit = tag->text + strcspn(tag->text, "0123456789abcdefABCDEF");

	if (*digit)
		*digit = *digit == '0' ? '1' : '0';
	else
		strcpy(tag->text, "\"0\"");
}

/* On success, `tag` becomes the object's new one. */
static int put_probe(struct session *session, enum lsm_put_condition condition,
		     struct lsm_object_tag *tag)
{
	struct lsm_object_put put = { PROBE_NAME, PROBE_TEXT, strlen(PROBE_TEXT), condition,
				      session_tag_to_match(session, *tag) };
	int r = session->objects->ops->put(session->objects, &put, &session->error);

	if (r == 0)
		*tag = put.tag;
	return r;
}

/* Sets `bare_tags` so that a true tag matches, and `tag` to the probe's. */
static int find_matching_form(struct session *session, struct lsm_object_tag *tag)
{
	for (unsigned tries = 0; tries < 2 * MATCH_TRIES; tries++) {
		int r;

		session->bare_tags = tries >= MATCH_TRIES;
		r = put_probe(session, LSM_PUT_ALWAYS, tag)
			    ?: put_probe(session, LSM_PUT_IF_MATCH, tag);
		if (r != -EEXIST)
			return r;
	}
	return error_set(&session->error, -EOPNOTSUPP,
			 "%s: the server refuses conditional writes (If-Match) even when they "
			 "hold, so no push could replace another; use another server",
			 session->objects->url);
}

int session_probe(struct session *session)
{
	static const enum lsm_put_condition failing[] = { LSM_PUT_IF_ABSENT, LSM_PUT_IF_MATCH };
	struct lsm_object_tag tag = { "" };
	int r;

	if (session->probed)
		return 0;

	r = find_matching_form(session, &tag);
	if (r != 0)
		return r;

	make_mismatch(&tag);
	for (size_t i = 0; i < ARRAY_SIZE(failing); i++) {
		r = put_probe(session, failing[i], &tag);
		if (r == 0)
			return error_set(
				&session->error, -EOPNOTSUPP,
				"%s: the server ignores conditional writes (%s), so two "
				"writers could destroy the store there; use another server",
				session->objects->url, i == 0 ? "If-None-Match" : "If-Match");
		if (r != -EEXIST)
			return r;
	}
	session->error.message[0] = '\0';
	session->probed = true;
	return 0;
}
