#include "write/frames.h"

#include "env/assistant.h"

#define SAMPLE_SIZE (4 * KIB)

/* Sealing fewer frames than this takes about as long as waking a thread. zstd is slower. */
#define SHARED_FRAMES_MIN 4
#define SHARED_FRAMES_MIN_ZSTD 2

struct frame_memory {
	struct frame_memory *next;
	size_t used, size;
	uint8_t bytes[];
};

/* It has nonces of its own, so the two threads share nothing. */
struct second_half {
	struct frames frames;
	struct buffer body;
};

/* Some whole frames of a value, or its end, and where they go. */
struct frame_run {
	struct frames *frames;
	const struct env *env;
	const struct lsm_options *options; /* as tuned when the value was put */
	struct slice raw;
	unsigned flags;
	struct buffer *body;
	int result;
};

static void clear_one(struct frames *frames)
{
	while (frames->memory && (frames->memory->next || frames->memory->size > KEPT_MEMORY_MAX)) {
		struct frame_memory *memory = frames->memory;

		frames->memory = memory->next;
		free(memory);
	}
	if (frames->memory)
		frames->memory->used = 0;

	frames->nonces = (struct nonce_source){ 0 };
	frames->unit_count = frames->size = frames->padding_size = 0;
}

void frames_clear(struct frames *frames)
{
	clear_one(frames);
	if (frames->second_half)
		clear_one(&frames->second_half->frames);
}

static void release_one(struct frames *frames)
{
	clear_one(frames);
	free(frames->memory);
	free(frames->units);
}

void frames_release(struct frames *frames)
{
	release_one(frames);
	if (frames->second_half) {
		release_one(&frames->second_half->frames);
		buffer_release(&frames->second_half->body);
		free(frames->second_half);
	}
}

static uint8_t *free_memory(const struct frames *frames)
{
	return frames->memory->bytes + frames->memory->used;
}

/* Makes room for `size` bytes, and expects `more` to be asked for after them. */
static int reserve_memory(struct frames *frames, size_t size, size_t more)
{
	struct frame_memory *memory = frames->memory;

	if (memory && memory->size - memory->used >= size)
		return 0;

	size += MIN(more, MIB);
	memory = malloc(sizeof(*memory) + size);
	if (!memory)
		return -ENOMEM;

	/* One that is too small and holds nothing gives way, so that reuse settles. */
	*memory = (struct frame_memory){ .next = frames->memory, .size = size };
	if (frames->memory && frames->memory->used == 0) {
		memory->next = frames->memory->next;
		free(frames->memory);
	}
	frames->memory = memory;
	return 0;
}

static void add_unit(struct frames *frames, struct log_unit unit)
{
	frames->units[frames->unit_count++] = unit;
	frames->size += unit.bytes.size + CHECKSUM_SIZE;
}

/* Copies `bytes` to the frame memory, unless they are there already or `borrowed`. */
static void add_plain_units(struct frames *frames, struct slice bytes, size_t unit_size,
			    bool borrowed)
{
	uint8_t *room = free_memory(frames);

	if (bytes.data != room && !borrowed)
		bytes.data = memcpy(room, bytes.data, bytes.size);
	if (bytes.data == room)
		frames->memory->used += bytes.size;

	for (size_t at = 0; at < bytes.size; at += unit_size) {
		struct slice unit = slice_of(bytes.data + at, MIN(bytes.size - at, unit_size));

		add_unit(frames, (struct log_unit){ unit, seal_begin(unit) });
	}
}

/* `bytes` with zeros up to `size`. If it needs any it is in `room`, as it may be already. */
static struct slice pad_unit(struct slice bytes, size_t size, uint8_t *room)
{
	if (bytes.size == size)
		return bytes;

	if (bytes.data != room)
		slice_copy_to(bytes, room);
	memset(room + bytes.size, 0, size - bytes.size);
	return slice_of(room, size);
}

/* Encrypts `bytes` into the frame memory, where a single unit may be already. Sets the nonce. */
static int add_encrypted_units(struct frames *frames, const struct lsm_master_key *key,
			       struct slice bytes, struct span *frame)
{
	uint32_t padded = span_padded_size(frame);
	uint32_t unit_size = frame->codec == LSM_CODEC_NONE ? CHUNK_SIZE : padded;
	uint32_t count = (padded + unit_size - 1) / unit_size;
	int r;

	/* Only a frame from a crafted store can be so badly compressed. */
	if (unit_size > UINT16_MAX)
		return -EUCLEAN;

	frames->padding_size += padded - bytes.size;
	r = nonce_take(&frames->nonces, count, &frame->nonce);
	for (uint32_t i = 0; i < count && r == 0; i++) {
		uint32_t at = i * unit_size;
		uint8_t *room = free_memory(frames);
		struct slice plain =
			pad_unit(slice_of(bytes.data + at, MIN(bytes.size - at, unit_size)),
				 MIN(padded - at, unit_size), room);
		struct log_unit unit = { .bytes = slice_of(room, plain.size + UNIT_TAG_SIZE) };
		struct nonce nonce = nonce_after(frame->nonce, i);

		r = unit_encrypt(key, &nonce, plain, room, &unit.seal);
		frames->memory->used += unit.bytes.size;
		add_unit(frames, unit);
	}
	return r;
}

/* The frame memory that `size` bytes of a value may need. */
static size_t room_needed(const struct env *env, size_t size)
{
	size_t chunks = (size + CHUNK_SIZE - 1) / CHUNK_SIZE;

	return env->options.key ? round_up_to_step(size, PADDING_STEP) + chunks * UNIT_TAG_SIZE
				: size;
}

/* Makes room for a frame of `size` bytes. `more` is as for reserve_memory(). */
static int begin_frame(const struct frame_run *run, size_t size, size_t more)
{
	struct frames *frames = run->frames;
	int r = reserve_memory(frames, room_needed(run->env, size), room_needed(run->env, more));

	if (r < 0)
		return r;

	return ARRAY_RESERVE(frames->units, frames->unit_capacity,
			     frames->unit_count + FRAME_SIZE / CHUNK_SIZE);
}

/* `bytes` are what `codec` made of the frame's `raw_size` bytes. */
static int end_frame(const struct frame_run *run, enum lsm_codec codec, size_t raw_size,
		     struct slice bytes)
{
	struct span frame = {
		.codec = codec,
		.raw_size = (uint32_t)raw_size,
		.stored_size = (uint32_t)bytes.size,
		.encrypted = run->env->options.key,
	};
	size_t unit_size = codec == LSM_CODEC_NONE ? CHUNK_SIZE : bytes.size;
	int r = 0;

	if (frame.encrypted)
		r = add_encrypted_units(run->frames, run->env->options.key, bytes, &frame);
	else
		add_plain_units(run->frames, bytes, unit_size, run->flags & FRAMES_BORROWED);
	if (r < 0)
		return r;

	span_encode_codec(&frame, run->body);
	if (codec != LSM_CODEC_NONE)
		encode_varint(run->body, bytes.size);
	span_encode_nonce(&frame, run->body);
	return buffer_status(run->body);
}

/* A compressed frame stays whole while any of it is live, so a small gain does not pay. */
static size_t compress_frame(const struct lsm_options *options, struct slice raw, uint8_t *room)
{
	return seal_compress_value(options, raw, room, raw.size - (raw.size + 3) / 4);
}

/* After a frame that did not shrink, a sample of the next is tried first. */
static size_t try_compress(const struct lsm_options *options, struct slice raw, uint8_t *room,
			   bool *doubtful)
{
	size_t size = 0;

	if (!*doubtful || raw.size < FRAME_SIZE ||
	    seal_compress(options->codec, slice_of(raw.data + FRAME_SIZE / 2, SAMPLE_SIZE), room,
			  SAMPLE_SIZE - SAMPLE_SIZE / 16) > 0)
		size = compress_frame(options, raw, room);
	*doubtful = size == 0;
	return size;
}

static int add_frame(const struct frame_run *run, struct slice raw, size_t more, bool *doubtful)
{
	int r = begin_frame(run, raw.size, more);
	uint8_t *room;
	size_t size;

	if (r < 0)
		return r;

	room = free_memory(run->frames);
	size = run->flags & FRAMES_RAW ? 0 : try_compress(run->options, raw, room, doubtful);
	return size > 0 ? end_frame(run, run->options->codec, raw.size, slice_of(room, size))
			: end_frame(run, LSM_CODEC_NONE, raw.size, raw);
}

static void add_run(void *argument)
{
	struct frame_run *run = argument;
	bool doubtful = false;

	for (size_t at = 0; at < run->raw.size && run->result == 0; at += FRAME_SIZE) {
		size_t size = MIN(run->raw.size - at, FRAME_SIZE);

		run->result = add_frame(run, slice_of(run->raw.data + at, size),
					run->raw.size - at - size, &doubtful);
	}
}

/* Moves the units and their descriptions over. Their bytes stay in the half's memory. */
static int take_second_half(struct frames *frames, struct buffer *body)
{
	struct frames *half = &frames->second_half->frames;
	int r = ARRAY_RESERVE(frames->units, frames->unit_capacity,
			      frames->unit_count + half->unit_count);

	if (r < 0)
		return r;

	for (size_t i = 0; i < half->unit_count; i++)
		add_unit(frames, half->units[i]);
	frames->padding_size += half->padding_size;
	buffer_append(body, buffer_slice(&frames->second_half->body));
	return buffer_status(body);
}

static int add_in_halves(struct frame_run first)
{
	struct frames *frames = first.frames;
	size_t count = first.raw.size / FRAME_SIZE;
	/* The other thread starts late, so it gets a little less. */
	size_t cut = (count * 9 + 8) / 16 * FRAME_SIZE;
	struct frame_run second = first;

	frames->second_half = frames->second_half ?: calloc(1, sizeof(*frames->second_half));
	if (!frames->second_half)
		return -ENOMEM;

	second.frames = &frames->second_half->frames;
	second.frames->unit_count = second.frames->padding_size = 0;
	second.body = &frames->second_half->body;
	buffer_clear(second.body);
	second.raw = slice_of(first.raw.data + cut, first.raw.size - cut);
	first.raw.size = cut;

	assistant_share(first.env->assistant, add_run, &first, &second);
	return first.result ?: second.result ?: take_second_half(frames, first.body);
}

int frames_add(struct frames *frames, const struct env *env, struct slice value, unsigned flags,
	       struct buffer *body)
{
	struct frame_run run = { frames, env, env_tuned(env), value, flags, .body = body };
	bool is_zstd = run.options->codec == LSM_CODEC_ZSTD;

	if (value.size / FRAME_SIZE >= (is_zstd ? SHARED_FRAMES_MIN_ZSTD : SHARED_FRAMES_MIN))
		return add_in_halves(run);

	add_run(&run);
	return run.result;
}

int frames_add_compressed(struct frames *frames, const struct env *env, const struct span *frame,
			  const uint8_t *stored, struct buffer *body)
{
	struct frame_run run = { frames, env, .flags = FRAMES_BORROWED, .body = body };
	struct slice bytes = slice_of(stored, frame->stored_size);

	/* No codec makes this, and it would have no unit. */
	if (bytes.size == 0)
		return -EUCLEAN;

	return begin_frame(&run, bytes.size, MIB)
		       ?: end_frame(&run, frame->codec, frame->raw_size, bytes);
}
