#include "format/envelope.h"

#include "format/message.h"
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

void envelope_sign(const struct lsm_master_key *key, struct buffer *out)
{
	uint8_t mac[MAC_SIZE];

	message_mac(key, MAC_ENVELOPE, (struct seal_place){ 0 }, buffer_slice(out), mac);
	buffer_append(out, slice_of(mac, sizeof(mac)));
}

bool envelope_is_authentic(struct slice in, const struct lsm_master_key *key)
{
	if (in.size < MAC_SIZE + CHECKSUM_SIZE)
		return false;

	in.size -= MAC_SIZE + CHECKSUM_SIZE;
	return message_mac_holds(key, MAC_ENVELOPE, (struct seal_place){ 0 }, in,
				 slice_of(in.data + in.size, MAC_SIZE));
}

bool envelope_is_intact(struct slice in)
{
	if (in.size < CHECKSUM_SIZE)
		return false;

	in.size -= CHECKSUM_SIZE;
	return seal_whole_holds(in, load_le64(in.data + in.size));
}

int envelope_open(struct slice in, const char *magic, struct decoder *body)
{
	struct decoder d = { .rest = in };

	if (in.size < ENVELOPE_MAGIC_SIZE + sizeof(uint32_t) + CHECKSUM_SIZE ||
	    !envelope_is_intact(in))
		return -EUCLEAN;

	d.rest.size -= CHECKSUM_SIZE;
	if (!slice_equal(decode_raw(&d, ENVELOPE_MAGIC_SIZE), slice_of(magic, ENVELOPE_MAGIC_SIZE)))
		return -EUCLEAN;
	if (decode_le32(&d) != ENVELOPE_VERSION)
		return -EPROTONOSUPPORT;

	*body = d;
	return 0;
}
