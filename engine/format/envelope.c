#include "format/envelope.h"

#include "format/unseal.h"

void envelope_begin(const char *magic, struct buffer *out)
{
	buffer_append(out, slice_of(magic, ENVELOPE_MAGIC_SIZE));
	encode_le32(out, ENVELOPE_VERSION);
}

int envelope_end(struct buffer *out)
{
	encode_le64(out, seal_whole(buffer_slice(out)));
	return buffer_status(out);
}

int envelope_open(struct slice in, const char *magic, struct decoder *body)
{
	struct decoder d = { .rest = in };

	if (in.size < ENVELOPE_MAGIC_SIZE + sizeof(uint32_t) + CHECKSUM_SIZE)
		return -EUCLEAN;

	d.rest.size -= CHECKSUM_SIZE;
	if (!seal_whole_holds(d.rest, load_le64(in.data + d.rest.size)) ||
	    !slice_equal(decode_raw(&d, ENVELOPE_MAGIC_SIZE), slice_of(magic, ENVELOPE_MAGIC_SIZE)))
		return -EUCLEAN;
	if (decode_le32(&d) != ENVELOPE_VERSION)
		return -EPROTONOSUPPORT;

	*body = d;
	return 0;
}
