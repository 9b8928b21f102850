#include "table/block_io.h"

#include "base/give_back.h"
#include "format/message.h"
#include "format/unseal.h"

#include <assert.h>

/* What bounds an allocation by the stored size. LZ4 cannot exceed it. */
#define EXPANSION_MAX 256
#define STACK_READ_MAX (8 * KIB)
#define WINDOW_SIZE (256 * KIB)
#define FILTER_ALIGNMENT 64
#define ASSOCIATED_SIZE (2 * sizeof(uint64_t) + BLOCK_HEADER_SIZE)

const char *block_kind_name(enum block_kind kind)
{
	static const char *const names[] = {
		[BLOCK_DATA] = "data block",           [BLOCK_FILTER] = "filter partition",
		[BLOCK_INDEX] = "index partition",     [BLOCK_FRAGMENTS] = "fragment block",
		[BLOCK_ADDRESS_PAGE] = "address page", [BLOCK_ADDRESS_TOP] = "address index",
		[BLOCK_SAMPLES] = "sample block",      [BLOCK_ROOT] = "root block",
	};

	return kind >= BLOCK_DATA && kind <= BLOCK_ROOT ? names[kind] : "no block";
}

void block_ref_encode(struct block_ref ref, struct buffer *out)
{
	encode_varint(out, ref.offset);
	encode_varint(out, ref.size);
}

struct block_ref block_ref_decode(struct decoder *d)
{
	struct block_ref ref;

	ref.offset = decode_varint(d);
	ref.size = (uint32_t)decode_bounded(d, UINT32_MAX);
	return ref;
}

bool block_ref_fits(struct block_ref ref, const struct store_file *file)
{
	uint64_t file_size = store_file_size(file);

	return ref.size >= BLOCK_OVERHEAD &&
	       ref.size - BLOCK_OVERHEAD <= BLOCK_RAW_MAX + MESSAGE_OVERHEAD &&
	       ref.offset <= file_size && ref.size <= file_size - ref.offset;
}

/* What every block of the file must have. */
static uint8_t protection_of(const struct store_file *file)
{
	if (!store_file_key(file))
		return 0;
	return store_file_identity(file)->kind == FILE_PACK ? CODEC_AUTHENTICATED : CODEC_ENCRYPTED;
}

static uint32_t overhead_of(uint8_t protection)
{
	if (protection == CODEC_ENCRYPTED)
		return BLOCK_OVERHEAD + MESSAGE_OVERHEAD;
	return protection == CODEC_AUTHENTICATED ? BLOCK_OVERHEAD + MAC_SIZE : BLOCK_OVERHEAD;
}

static struct slice associated_data(struct seal_place place, const uint8_t *block,
				    uint8_t out[ASSOCIATED_SIZE])
{
	store_le64(out, place.salt);
	store_le64(out + sizeof(uint64_t), place.offset);
	memcpy(out + 2 * sizeof(uint64_t), block, BLOCK_HEADER_SIZE);
	return slice_of(out, ASSOCIATED_SIZE);
}

bool block_header_decode(const uint8_t in[BLOCK_HEADER_SIZE], struct block_header *ret)
{
	uint32_t payload_size = load_le32(in + 2), raw_size = load_le32(in + 6);
	uint8_t protection = in[1] & CODEC_ENCRYPTED ?: in[1] & CODEC_AUTHENTICATED;
	enum lsm_codec codec = (enum lsm_codec)(in[1] - protection);

	if (in[0] < BLOCK_DATA || in[0] > BLOCK_ROOT || codec > CODEC_LAST ||
	    raw_size > BLOCK_RAW_MAX || payload_size > raw_size ||
	    raw_size > (uint64_t)payload_size * (codec == LSM_CODEC_NONE ? 1 : EXPANSION_MAX))
		return false;

	*ret = (struct block_header){
		.kind = (enum block_kind)in[0],
		.codec = codec,
		.protection = protection,
		.size = payload_size + overhead_of(protection),
		.payload_size = payload_size,
		.raw_size = raw_size,
	};
	return true;
}

/* Encrypts or signs the payload of a block that is about to be appended. */
static int protect(struct writer *writer, uint8_t *block, size_t payload_size)
{
	struct store_file *file = writer_file(writer);
	struct seal_place place = sealed_ref_of(file, writer_offset(writer), 0).place;
	uint8_t *payload = block + BLOCK_HEADER_SIZE, associated[ASSOCIATED_SIZE];

	if (protection_of(file) == CODEC_ENCRYPTED)
		return message_encrypt(store_file_key(file), writer_nonces(writer),
				       associated_data(place, block, associated),
				       slice_of(payload, payload_size), payload);
	if (protection_of(file) == CODEC_AUTHENTICATED)
		message_mac(store_file_key(file), MAC_BLOCK, place,
			    slice_of(block, BLOCK_HEADER_SIZE + payload_size),
			    payload + payload_size);
	return 0;
}

/* Returns the size of the payload. `codec` becomes the one that was used. */
static size_t make_payload(enum lsm_codec *codec, struct slice raw, bool pads, uint8_t *payload)
{
	size_t limit = raw.size - (raw.size + 7) / 8;
	size_t size = seal_compress(*codec, raw, payload, limit);

	if (size > 0 && raw.size > (uint64_t)size * EXPANSION_MAX) {
		*codec = LSM_CODEC_LZ4;
		size = seal_compress(*codec, raw, payload, limit);
	}
	if (size > 0)
		return pads ? padding_add(slice_of(payload, size), payload).size : size;

	*codec = LSM_CODEC_NONE;
	slice_copy_to(raw, payload);
	return raw.size;
}

int block_write(struct writer *writer, enum block_kind kind, enum lsm_codec codec, struct slice raw,
		struct buffer *scratch, struct block_ref *ret)
{
	uint64_t offset = writer_offset(writer);
	uint8_t protection = protection_of(writer_file(writer)), *block;
	uint32_t overhead = overhead_of(protection);
	bool pads = protection == CODEC_ENCRYPTED;
	size_t raw_size = pads ? marked_size(raw.size) : raw.size, size;
	int r;

	assert(kind >= BLOCK_DATA && kind <= BLOCK_ROOT);

	if (raw_size > BLOCK_RAW_MAX)
		return -EFBIG;

	/* The padded contents go behind the room for the block. */
	buffer_clear(scratch);
	block = buffer_extend(scratch, raw_size + overhead + (pads ? raw_size : 0));
	if (!block)
		return -ENOMEM;

	if (pads)
		raw = padding_add(raw, block + raw_size + overhead);
	size = make_payload(&codec, raw, pads, block + BLOCK_HEADER_SIZE);

	block[0] = (uint8_t)kind;
	block[1] = (uint8_t)codec | protection;
	store_le32(block + 2, (uint32_t)size);
	store_le32(block + 6, (uint32_t)raw.size);
	r = protect(writer, block, size) ?: writer_append_sealed(writer, block, size + overhead);
	if (r < 0)
		return r;

	*ret = (struct block_ref){ offset, (uint32_t)size + overhead };
	return 0;
}

/* Whether the verified bytes are the block that was asked for. */
static int block_identify(const struct sealed_ref *ref, enum block_kind kind, const uint8_t *stored,
			  struct block_header *ret)
{
	size_t size;

	if (!block_header_decode(stored, ret) || ret->kind != kind || ret->size != ref->size ||
	    ret->protection != protection_of(ref->file))
		return -EUCLEAN;

	size = BLOCK_HEADER_SIZE + ret->payload_size;
	if (ret->protection == CODEC_AUTHENTICATED &&
	    !message_mac_holds(store_file_key(ref->file), MAC_BLOCK, ref->place,
			       slice_of(stored, size), slice_of(stored + size, MAC_SIZE)))
		return -EUCLEAN;
	return 0;
}

/* For a block that was read along with others, with that result. It is healed where it lies. */
static int block_verify(struct store_file *file, struct block_ref ref, enum block_kind kind,
			int result, uint8_t *stored, struct block_header *ret)
{
	struct sealed_ref sealed = sealed_ref_of(file, ref.offset, ref.size);
	int r;

	if (ref.size < BLOCK_OVERHEAD)
		return -EUCLEAN;

	r = result ?: unseal_verify(&sealed, stored, stored + ref.size - CHECKSUM_SIZE);
	if (r < 0)
		r = unseal_heal(&sealed, r, stored);
	return r ?: block_identify(&sealed, kind, stored, ret);
}

/* Reads and verifies a block whose `ref` fits the file. */
static int block_fetch(struct store_file *file, struct block_ref ref, enum block_kind kind,
		       uint8_t *stored, struct block_header *ret)
{
	struct sealed_ref sealed = sealed_ref_of(file, ref.offset, ref.size);

	return unseal_read(&sealed, stored) ?: block_identify(&sealed, kind, stored, ret);
}

static int block_decrypt(struct store_file *file, struct block_ref ref,
			 const struct block_header *header, const uint8_t *stored, uint8_t *out)
{
	struct seal_place place = sealed_ref_of(file, ref.offset, ref.size).place;
	uint8_t associated[ASSOCIATED_SIZE];

	return message_decrypt(
		store_file_key(file), associated_data(place, stored, associated),
		slice_of(stored + BLOCK_HEADER_SIZE, header->payload_size + MESSAGE_OVERHEAD), out);
}

/* Fills `out` with the header's `raw_size` bytes, padding included. */
static int expand_padded(struct store_file *file, struct block_ref ref,
			 const struct block_header *header, const uint8_t *stored, uint8_t *out)
{
	struct slice payload = slice_of(stored + BLOCK_HEADER_SIZE, header->payload_size);
	CLEANUP(freep) uint8_t *decrypted = NULL;
	int r;

	if (header->protection != CODEC_ENCRYPTED)
		return unseal_expand(header->codec, payload, out, header->raw_size);
	if (header->codec == LSM_CODEC_NONE)
		return block_decrypt(file, ref, header, stored, out);

	payload.data = decrypted = malloc(payload.size + 1);
	r = decrypted ? block_decrypt(file, ref, header, stored, decrypted) : -ENOMEM;
	r = r ?: padding_remove(&payload);
	return r ?: unseal_expand(header->codec, payload, out, header->raw_size);
}

/*
 * Returns the size of the contents, or -errno. Leaves `stored` as it is: a window or a batch of
 * reads may be asked for the same block again.
 */
static int block_expand(struct store_file *file, struct block_ref ref,
			const struct block_header *header, const uint8_t *stored, uint8_t *out)
{
	struct slice contents = slice_of(out, header->raw_size);
	int r = expand_padded(file, ref, header, stored, out);

	if (r == 0 && header->protection == CODEC_ENCRYPTED)
		r = padding_remove(&contents);
	return r < 0 ? r : (int)contents.size;
}

static int expand_into(struct store_file *file, struct block_ref ref,
		       const struct block_header *header, const uint8_t *stored, struct buffer *out)
{
	int r;

	buffer_clear(out);
	if (!buffer_extend(out, header->raw_size))
		return -ENOMEM;

	r = block_expand(file, ref, header, stored, out->data);
	if (r < 0)
		return r;

	out->size = (size_t)r;
	return 0;
}

int block_read(struct store_file *file, struct block_ref ref, enum block_kind kind,
	       struct buffer *ret)
{
	CLEANUP(freep) uint8_t *stored = NULL;
	struct block_header header;

	if (!block_ref_fits(ref, file))
		return -EUCLEAN;

	stored = malloc(ref.size);
	if (!stored)
		return -ENOMEM;

	return block_fetch(file, ref, kind, stored, &header)
		       ?: expand_into(file, ref, &header, stored, ret);
}

static int cache_verified(const struct block_request *request, const struct block_header *header,
			  const uint8_t *stored, struct block **ret)
{
	/* Each line of a filter must be one line of the CPU's cache. */
	size_t alignment = request->kind == BLOCK_FILTER ? FILTER_ALIGNMENT : 1;
	struct cache_key key = block_cache_key(request->file, request->ref);
	struct block_memory memory =
		cache_allocate(request->cache, key, header->raw_size + alignment - 1);
	uint8_t *raw;
	int r;

	if (!memory.start)
		return -ENOMEM;

	raw = memory.start + (-(uintptr_t)memory.start & (alignment - 1));
	r = block_expand(request->file, request->ref, header, stored, raw);
	if (r < 0) {
		free(memory.start);
		return r;
	}
	return cache_insert(request->cache, key, request->priority, memory,
			    slice_of(raw, (size_t)r), ret);
}

int block_admit(const struct block_request *request, void *stored, struct block **ret)
{
	struct block_header header;

	return block_verify(request->file, request->ref, request->kind, 0, stored, &header)
		       ?: cache_verified(request, &header, stored, ret);
}

int block_load(const struct block_request *request, struct block **ret)
{
	CLEANUP(freep) uint8_t *large = NULL;
	uint8_t small[STACK_READ_MAX], *stored = small;
	struct block_header header;

	if (!block_ref_fits(request->ref, request->file))
		return -EUCLEAN;

	if (request->ref.size > sizeof(small)) {
		stored = large = malloc(request->ref.size);
		if (!large)
			return -ENOMEM;
	}

	return block_fetch(request->file, request->ref, request->kind, stored, &header)
		       ?: cache_verified(request, &header, stored, ret);
}

int block_get(const struct block_request *request, struct block **ret)
{
	struct block *block =
		cache_lookup(request->cache, block_cache_key(request->file, request->ref));

	if (!block)
		return block_load(request, ret);

	*ret = block;
	return 0;
}

void block_stream_release(struct block_stream *stream)
{
	give_back(TAKE(stream->window.data));
	buffer_release(&stream->window);
	buffer_release(&stream->raw);
}

/* Leaves `out` empty on failure. */
static int read_into(struct store_file *file, uint64_t offset, size_t size, struct buffer *out)
{
	int r;

	buffer_clear(out);
	if (!buffer_reserve(out, size))
		return -ENOMEM;

	r = store_file_read(file, offset, out->data, size);
	if (r < 0)
		return r;

	out->size = size;
	return 0;
}

/*
 * Moves the window over `ref`, and on past it in the direction that the reader is taking. After a
 * failed read it is empty, and starts at `ref` with room for that.
 */
static int stream_fill(struct block_stream *stream, struct store_file *file, struct block_ref ref)
{
	uint64_t start = ref.offset, end = ref.offset + ref.size;

	if (ref.size < WINDOW_SIZE && (end <= stream->bad_start || start >= stream->bad_end)) {
		if (start < stream->window_offset)
			start = end - MIN(end, WINDOW_SIZE);
		else
			end = MIN(start + WINDOW_SIZE, store_file_size(file));

		stream->window_offset = start;
		if (read_into(file, start, (size_t)(end - start), &stream->window) == 0)
			return 0;

		stream->bad_start = start;
		stream->bad_end = end;
	}
	stream->window_offset = ref.offset;
	return read_into(file, ref.offset, ref.size, &stream->window);
}

int block_stream_read(struct block_stream *stream, struct store_file *file, struct block_ref ref,
		      enum block_kind kind, struct slice *ret)
{
	struct block_header header;
	uint8_t *stored;
	int r = 0;

	if (!block_ref_fits(ref, file))
		return -EUCLEAN;

	if (ref.offset < stream->window_offset ||
	    ref.offset + ref.size > stream->window_offset + stream->window.size) {
		r = stream_fill(stream, file, ref);
		if (r == -ENOMEM)
			return r;
	}

	stored = stream->window.data + (ref.offset - stream->window_offset);
	r = block_verify(file, ref, kind, r, stored, &header);
	if (r != 0)
		return r;

	if (header.codec == LSM_CODEC_NONE && header.protection != CODEC_ENCRYPTED) {
		*ret = slice_of(stored + BLOCK_HEADER_SIZE, header.raw_size);
		return 0;
	}

	r = expand_into(file, ref, &header, stored, &stream->raw);
	if (r < 0)
		return r;

	*ret = buffer_slice(&stream->raw);
	return 0;
}

int root_block_write(struct writer *writer, struct slice root)
{
	CLEANUP(buffer_release) struct buffer scratch = { 0 };
	uint8_t footer[FOOTER_SIZE];
	struct block_ref ref;
	int r;

	r = block_write(writer, BLOCK_ROOT, LSM_CODEC_NONE, root, &scratch, &ref);
	if (r < 0)
		return r;

	store_le32(footer, ref.size);
	return writer_append_sealed(writer, footer, sizeof(footer));
}

int root_block_locate(struct store_file *file, struct block_ref *ret)
{
	uint64_t file_size = store_file_size(file), offset = file_size - FOOTER_SIZE;
	struct sealed_ref sealed = sealed_ref_of(file, offset, FOOTER_SIZE);
	uint8_t footer[FOOTER_SIZE];
	uint32_t size;
	int r;

	if (file_size < FILE_HEADER_SIZE + FOOTER_SIZE)
		return -EUCLEAN;

	r = unseal_read(&sealed, footer);
	if (r < 0)
		return r;

	size = load_le32(footer);
	if (size > offset - FILE_HEADER_SIZE)
		return -EUCLEAN;

	*ret = (struct block_ref){ offset - size, size };
	return 0;
}

int root_block_read(struct store_file *file, struct buffer *ret)
{
	struct block_ref ref;
	int r;

	r = root_block_locate(file, &ref);
	if (r < 0)
		return r;

	return block_read(file, ref, BLOCK_ROOT, ret);
}
