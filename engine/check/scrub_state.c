#include "check/scrub_state.h"

#include "db/db.h"
#include "env/whole_file.h"
#include "format/envelope.h"

#define SCRUB_STATE_NAME "SCRUB"
#define MAGIC "LSMFSSCR"
#define SIZE_MAX_BYTES (4 * KIB)

static int decode(struct slice in, struct scrub_state *ret)
{
	struct scrub_state state = { 0 };
	struct decoder d;
	int r = envelope_open(in, MAGIC, &d);

	if (r != 0)
		return r;

	state.shown.ended_ns = decode_varint(&d);
	state.shown.errors = decode_varint(&d);
	state.shown.healed = decode_varint(&d);
	state.shown.begun_ns = decode_varint(&d);
	state.shown.done_bytes = decode_varint(&d);
	state.stage = (enum scrub_stage)decode_bounded(&d, STAGE_PACKS);
	state.next = decode_varint(&d);
	state.end = decode_varint(&d);
	state.errors = decode_varint(&d);
	state.healed = decode_varint(&d);
	if (d.failed)
		return -EUCLEAN;

	*ret = state;
	return 0;
}

int scrub_state_load(const struct env *env, struct scrub_state *ret)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = whole_file_read(env->storage, SCRUB_STATE_NAME, SIZE_MAX_BYTES, &bytes)
			?: decode(buffer_slice(&bytes), ret);

	if (r != -ENOENT && r != -EPROTONOSUPPORT && !error_is_damage(r))
		return r;

	*ret = (struct scrub_state){ 0 };
	return 0;
}

int scrub_state_save(struct env *env, const struct scrub_state *state)
{
	const struct lsm_scrub_state *shown = &state->shown;
	const uint64_t fields[] = { shown->ended_ns, shown->errors,     shown->healed,
				    shown->begun_ns, shown->done_bytes, state->stage,
				    state->next,     state->end,        state->errors,
				    state->healed };
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r;

	envelope_begin(MAGIC, &bytes);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		encode_varint(&bytes, fields[i]);
	r = envelope_end(&bytes);
	if (r == 0)
		r = whole_file_replace(env->storage, env->space, SCRUB_STATE_NAME,
				       buffer_slice(&bytes));
	return r ?: env_sync_directory(env);
}

int lsm_scrub_state(struct lsm *db, struct lsm_scrub_state *ret)
{
	struct scrub_state state;
	int r = scrub_state_load(db_env(db), &state);

	if (r == 0)
		*ret = state.shown;
	return r;
}
