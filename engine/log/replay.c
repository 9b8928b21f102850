#include "log/replay.h"

#include "log/chain.h"
#include "log/gather.h"

#include <inttypes.h>

struct segment {
	uint64_t number;
	uint64_t size;
	uint64_t records_end;
	bool intact;    /* its header is, or was corrected */
	bool corrected; /* only in a salvage */
	bool foreign;
	struct file_header header;
	struct segment_links links;
	uint64_t start_link; /* 0 if it is not known */
};

struct state {
	struct replay *replay;
	struct lsm_error *error;
	struct segment *segments;
	uint64_t durable; /* the highest address that a sync marker says is durable */
	uint64_t durable_seq;
	bool after_gap; /* no batch was applied since the last damage */
	struct op_reader ops;
	struct gather gather;
};

static void state_release(struct state *state)
{
	free(state->segments);
	op_reader_release(&state->ops);
	gather_release(&state->gather);
}

static int open_segment(struct state *state, const struct segment *segment, struct file **ret)
{
	int r = storage_open(state->replay->env->storage,
			     file_name_of(FILE_SEGMENT, segment->number).text, OPEN_READ, ret);

	return r == -ENOENT ? -ESTALE : r;
}

static struct record_reader reader_of(const struct state *state, const struct segment *segment,
				      struct file *file)
{
	return (struct record_reader){
		.file = file,
		.size = MIN(segment->size, UINT32_MAX),
		.salt = file_id_salt(&segment->header.id),
		.sync_marker_salt = sync_marker_salt(&state->replay->env->store, segment->number),
		.key = state->replay->env->options.key,
		.tolerant = state->replay->salvage,
	};
}

static int note_damage(struct state *state, uint64_t segment, uint64_t offset)
{
	struct log_damage *damage = state->replay->damage;
	int r = ARRAY_RESERVE(damage->addresses, damage->capacity, damage->count + 1);

	if (r == 0)
		damage->addresses[damage->count++] = address_of(segment, offset);
	return r;
}

static int note_unreadable(struct state *state, uint64_t segment, uint64_t offset)
{
	state->replay->damage->unreadable = true;
	return note_damage(state, segment, offset);
}

/* The segment with the next number, if it has been scanned and can be believed. Else NULL. */
static const struct segment *successor_of(const struct segment *segment)
{
	/* The array ends with a spare, which is not intact. */
	const struct segment *next = segment + 1;

	return next->intact && next->number == segment->number + 1 ? next : NULL;
}

/* Reads the header, and every sync marker, also those that lie beyond damage. */
static int scan_segment(struct state *state, struct segment *segment)
{
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { 0 };
	const struct lsm_master_key *key = state->replay->env->options.key;
	const struct file_header *header = &segment->header;
	const struct segment *successor = successor_of(segment);
	struct record record;
	int r;

	r = open_segment(state, segment, &file);
	if (r == 0)
		r = file_size(file, &segment->size);
	if (r < 0)
		return r;

	r = state->replay->salvage ? file_header_salvage(file, key, &segment->header)
				   : file_header_read(file, key, &segment->header);
	if (r == -EIO && state->replay->salvage)
		r = note_unreadable(state, segment->number, 0) ?: -EUCLEAN;
	if (r < 0 && r != -EBADMSG && r != -EUCLEAN)
		return r;
	segment->corrected = r > 0;
	segment->intact = r >= 0 && header->kind == FILE_SEGMENT &&
			  header->number == segment->number &&
			  file_id_equal(&header->store, &state->replay->env->store);

	reader = reader_of(state, segment, file);
	segment->records_end = FILE_HEADER_SIZE;
	segment->links =
		(struct segment_links){ .valid_size =
						successor ? successor->header.previous_size : 0 };
	for (uint64_t offset = FILE_HEADER_SIZE; (r = record_search(&reader, offset, &record)) > 0;
	     offset = record_end(&record)) {
		if (record.offset == segment->records_end || record.type == RECORD_SYNC_MARKER)
			segment->records_end = record_end(&record);
		if (segment->links.valid_size > 0 || segment->records_end == record_end(&record))
			segment_links_note(&segment->links, &reader, &record);
		if (record.type == RECORD_SYNC_MARKER) {
			state->durable = MAX(state->durable, sync_marker_durable(&record));
			state->durable_seq = MAX(state->durable_seq, record.seq);
		}
	}
	/* No crash forges anything, so that counts as damage to what was durable. */
	if (header->forged || reader.forged_end > 0)
		state->durable =
			MAX(state->durable, address_of(segment->number, MAX(reader.forged_end, 1)));
	/* A crash makes no page unreadable, so this is damage even past the last sync marker. */
	if (r == 0 && reader.unreadable_end > 0)
		r = note_unreadable(state, segment->number,
				    (reader.unreadable_end - 1) & ~(4 * KIB - 1));
	return r;
}

/*
 * What lies past the last sync marker may be only in the OS's cache, and never reach the disk,
 * so it is dropped from there and scanned again. A read-only open does so too, or a check would
 * pass a state that no mount sees.
 */
static int rescan_unsynced(struct state *state, struct segment *segment)
{
	CLEANUP(file_closep) struct file *file = NULL;
	uint64_t start = address_of(segment->number, 0);
	uint64_t synced_size = state->durable > start ? state->durable - start : 0;
	int r;

	/* One that ends just there may have had a failed write cut off, and that not synced. */
	if (synced_size > segment->size)
		return 0;

	r = open_segment(state, segment, &file);
	if (r == 0 && state->replay->sync)
		r = file_sync(file);
	if (r < 0)
		return r;

	file_drop_cache(file, synced_size);
	return scan_segment(state, segment);
}

/* Only a salvage gets past one. */
static int find_foreign_segments(struct state *state)
{
	const struct replay *replay = state->replay;
	struct log_chain chain = { .link = replay->position.link };
	uint64_t number = replay->position.next_segment;

	for (size_t i = 0; i < replay->segment_count; i++) {
		struct segment *segment = &state->segments[i];
		/* A rebuilt manifest may go back past a place where the log was begun anew. */
		bool may_restart = replay->position.link == 0 && segment->header.previous_size == 0;

		if (!segment->intact)
			continue;
		if (segment->number != number || may_restart)
			chain = (struct log_chain){ 0 };

		segment->start_link = log_chain_advance(&chain, &segment->links);
		segment->foreign = chain.foreign;
		if (segment->foreign && !replay->salvage)
			return error_set(state->error, -EUCLEAN,
					 "%s " FOREIGN_SEGMENT_PHRASE
					 "; put this store's own back, or lsmfsck -y sets it aside",
					 file_name_of(FILE_SEGMENT, segment->number).text);
		if (segment->foreign)
			state->durable =
				MAX(state->durable, address_of(segment->number, FILE_HEADER_SIZE));
		number = segment->number + 1;
	}
	return 0;
}

static int verify_frames(struct state *state, const struct op *op, const struct value_file *file)
{
	struct ref_reader reader;
	struct span span;
	int r = ref_reader_init(&reader, op->value);

	while (r >= 0 && (r = ref_reader_next(&reader, &span)) > 0) {
		struct value_location location = {
			.file = store_file_ref(file->file),
			.position = address_offset(span.address),
			.salt = file->info.members[0].salt,
		};

		r = gather_add_span(&state->gather, &span, location, NULL);
	}
	state->gather.met_forgery = false;
	r = r < 0 ? r : gather_run(&state->gather);
	return state->gather.met_forgery ? 0 : r;
}

/*
 * 1, with the batch's last sequence number, if it may be applied. Frames that a sync
 * marker covers are not read: rot in them costs only that value, when it is read. So does
 * a forged frame, which is not torn.
 */
static int check_batch(struct state *state, const struct record *record,
		       const struct value_file *file, uint64_t *last_seq)
{
	uint64_t segment = file->info.identity.number;
	uint64_t expected = state->replay->position.last_seq + 1;
	bool synced = address_of(segment, record_end(record)) <= state->durable;
	struct op op;
	int r;

	if (record->type != RECORD_BATCH || record->seq < expected ||
	    (record->seq > expected && !state->after_gap))
		return 0;

	op_reader_start(&state->ops, record, segment);
	while ((r = op_reader_next(&state->ops, &op)) > 0) {
		if (op.kind == OP_FRAMES && !synced && (r = verify_frames(state, &op, file)) < 0)
			break;
	}
	if (r < 0)
		return r == -EUCLEAN || (r == -EIO && state->replay->salvage) ? 0 : r;

	*last_seq = state->ops.seq - 1;
	return 1;
}

/* The log cannot be read at this place: 0 if that is its torn end, 1 to look beyond it. */
static int meet_gap(struct state *state, uint64_t segment, uint64_t offset)
{
	struct file_name name = file_name_of(FILE_SEGMENT, segment);

	if (address_of(segment, offset) >= state->durable)
		return 0;

	if (!state->replay->salvage)
		return error_set(state->error, -EUCLEAN,
				 "%s is missing or damaged at offset %" PRIu64
				 ", in records that were synced",
				 name.text, offset);

	env_warn(state->replay->env, "%s: synced records are lost at offset %" PRIu64, name.text,
		 offset);
	state->after_gap = true;
	return note_damage(state, segment, offset) ?: 1;
}

/* As meet_gap(). Nothing says how much the segment held that belongs in its place. */
static int meet_foreign_segment(struct state *state, uint64_t segment)
{
	struct file_name name = file_name_of(FILE_SEGMENT, segment);

	env_warn(state->replay->env, "%s " FOREIGN_SEGMENT_PHRASE ", and is left out", name.text);
	state->after_gap = true;
	return note_unreadable(state, segment, FOREIGN_SEGMENT_OFFSET) ?: 1;
}

/* Counts as lost the operations after the last one that was applied, up to `seq`. */
static void note_lost_ops(struct replay *replay, uint64_t seq)
{
	if (replay->damage->lost_ops == 0)
		replay->damage->whole_seq = replay->position.last_seq;
	replay->damage->lost_ops += seq - replay->position.last_seq;
}

/* 1 if the record was taken, 0 if it is not valid after all. */
static int take_record(struct state *state, const struct record *record, struct value_file *file)
{
	struct replay *replay = state->replay;
	uint64_t segment = file->info.identity.number, last_seq = 0;
	int r;

	if (record->type == RECORD_SYNC_MARKER)
		return 1;

	r = check_batch(state, record, file, &last_seq);
	if (r <= 0)
		return r;

	r = replay->apply(replay->argument, record, segment);
	if (r < 0)
		return r;

	if (state->after_gap)
		note_lost_ops(replay, record->seq - 1);
	state->after_gap = false;
	file->has_frames |= record->frames_size > 0;
	replay->position.last_seq = last_seq;
	replay->position.lacks_sync_marker =
		address_of(segment, record_end(record)) > state->durable;
	return 1;
}

/* Replays up to `size`: 1 if the log goes on after that, 0 if it ends in this segment. */
static int replay_records(struct state *state, struct record_reader *reader, uint64_t size,
			  struct value_file *file)
{
	struct log_position *position = &state->replay->position;
	uint64_t offset = position->previous_size = FILE_HEADER_SIZE;

	reader->size = MIN(reader->size, size);
	while (offset < size) {
		/* A record that was refused only for following lost ones gets a second try. */
		bool retried = state->after_gap;
		struct record record;
		int r = record_read(reader, offset, &record);

		if (r > 0)
			r = take_record(state, &record, file);
		if (r > 0) {
			offset = position->previous_size = record_end(&record);
			position->link = reader->link;
			continue;
		}

		if (r == 0)
			r = meet_gap(state, file->info.identity.number, offset);
		if (r <= 0)
			return r;

		r = record_search(reader, retried ? offset + 1 : offset, &record);
		if (r < 0)
			return r;
		offset = r > 0 ? record.offset : size;
	}
	return 1;
}

static int replay_segment(struct state *state, const struct segment *segment)
{
	const struct segment *successor = successor_of(segment);
	CLEANUP(file_closep) struct file *file = NULL;
	CLEANUP(record_reader_release) struct record_reader reader = { 0 };
	struct replay *replay = state->replay;
	struct value_file_info info = {
		.identity = { FILE_SEGMENT, segment->number, segment->header.id },
		.size = segment->size,
	};
	uint64_t size = segment->size;
	struct value_file *values = NULL;
	int r;

	/* A segment that was begun with an empty log does not know the length of the one before. */
	if (successor && !successor->foreign)
		size = successor->header.previous_size ?: segment->records_end;

	r = open_segment(state, segment, &file);
	if (r == 0)
		r = value_file_open(replay->env->files, &info, &values);
	if (r != 0)
		return r;

	r = value_store_add(replay->values, values);
	if (r < 0) {
		value_file_free(values);
		return r;
	}

	replay->position.next_segment = segment->number + 1;
	replay->position.link = segment->start_link ?: replay->position.link;
	reader = reader_of(state, segment, file);
	r = replay_records(state, &reader, MIN(size, UINT32_MAX), values);
	if (reader.key)
		values->info.torn_size =
			minus_or_zero(segment->size, replay->position.previous_size);
	return r;
}

/* The last segment that is there may not be the last that was synced, or not all of it. */
static int reach_witness(struct state *state)
{
	struct replay *replay = state->replay;
	struct log_position *position = &replay->position;
	uint64_t address = replay->witness.address, segment = address_segment(address);
	int r = 0;

	if (position->next_segment <= segment)
		r = meet_gap(state, position->next_segment, 0);
	else if (!state->after_gap &&
		 address_of(position->next_segment - 1, position->previous_size) < address)
		r = meet_gap(state, segment, position->previous_size);
	if (r < 0)
		return r;

	/* The witness tells only of the segment's first sync. */
	if (state->after_gap && !value_store_segment(replay->values, segment))
		replay->damage->unreadable = true;
	position->next_segment = MAX(position->next_segment, segment + 1);
	return 0;
}

static int replay_segments(struct state *state)
{
	struct replay *replay = state->replay;
	struct log_position *position = &replay->position;
	int r = 1;

	for (size_t i = 0; i < replay->segment_count && r > 0; i++) {
		const struct segment *segment = &state->segments[i];

		if (segment->number != position->next_segment)
			r = meet_gap(state, position->next_segment, 0);
		if (r > 0 && segment->foreign)
			r = meet_foreign_segment(state, segment->number);
		else if (r > 0 && (!segment->intact || segment->corrected))
			r = meet_gap(state, segment->number, 0);
		if (r > 0 && (!segment->intact || segment->foreign))
			position->next_segment = segment->number + 1;
		else if (r > 0)
			r = replay_segment(state, segment);
	}
	if (r >= 0 && replay->witness.address > 0)
		r = reach_witness(state);
	if (r >= 0 && !state->after_gap && position->last_seq < replay->flushed.last_seq) {
		state->after_gap = true;
		r = note_damage(state, position->next_segment, 0);
	}
	position->next_segment = MAX(position->next_segment, replay->flushed.end_segment);
	if (state->after_gap && state->durable_seq > position->last_seq) {
		note_lost_ops(replay, state->durable_seq);
		position->last_seq = state->durable_seq;
	}
	return r < 0 ? r : 0;
}

int log_replay(struct replay *replay, struct lsm_error *error)
{
	CLEANUP(state_release)
	struct state state = {
		.replay = replay,
		.error = error,
		.segments = calloc(replay->segment_count + 1, sizeof(*state.segments)),
		.durable = MAX(address_of(replay->flushed.end_segment, 0), replay->witness.address),
		.durable_seq = MAX(replay->flushed.last_seq, replay->witness.seq),
		.gather = { .storage = replay->env->storage },
	};

	if (!state.segments)
		return -ENOMEM;

	/* From the last, so that in a store in use each earlier one is seen complete. */
	for (size_t i = replay->segment_count; i-- > 0;) {
		struct segment *segment = &state.segments[i];
		int r;

		segment->number = replay->segments[i];
		r = scan_segment(&state, segment);
		if (r == 0)
			r = rescan_unsynced(&state, segment);
		if (error_is_refusal(r))
			return error_refused_header(
				error, r, file_name_of(FILE_SEGMENT, segment->number).text,
				&segment->header);
		if (r < 0)
			return error_set(error, r, "cannot read %s: %s",
					 file_name_of(FILE_SEGMENT, segment->number).text,
					 lsm_strerror(r));
	}
	return find_foreign_segments(&state) ?: replay_segments(&state);
}
