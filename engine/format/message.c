#include "format/message.h"

#include <assert.h>
#include <sodium.h>

int message_encrypt(const struct lsm_master_key *key, struct nonce_source *nonces,
		    struct slice associated, struct slice plain, uint8_t *out)
{
	uint8_t *trailer = out + plain.size;
	struct nonce nonce;
	int r = nonce_take(nonces, 1, &nonce);

	if (r < 0)
		return r;

	nonce_store(&nonce, trailer);
	return cipher_encrypt(key, trailer, associated, plain, out, trailer + NONCE_SIZE);
}

int message_decrypt(const struct lsm_master_key *key, struct slice associated, struct slice message,
		    uint8_t *out)
{
	const uint8_t *trailer;

	if (message.size < MESSAGE_OVERHEAD)
		return -EUCLEAN;

	message.size -= MESSAGE_OVERHEAD;
	trailer = message.data + message.size;
	return cipher_decrypt(key, trailer, associated, message, out, trailer + NONCE_SIZE);
}

int message_append(const struct lsm_master_key *key, struct nonce_source *nonces,
		   struct slice associated, struct slice contents, struct buffer *out)
{
	uint8_t *message = buffer_extend(out, marked_size(contents.size) + MESSAGE_OVERHEAD);

	if (!message)
		return -ENOMEM;
	return message_encrypt(key, nonces, associated, padding_add(contents, message), message);
}

int message_open(const struct lsm_master_key *key, struct slice associated, struct slice message,
		 struct buffer *out)
{
	struct slice contents;
	int r;

	if (message.size <= MESSAGE_OVERHEAD)
		return -EUCLEAN;

	buffer_clear(out);
	if (!buffer_extend(out, message.size - MESSAGE_OVERHEAD))
		return -ENOMEM;

	contents = buffer_slice(out);
	r = message_decrypt(key, associated, message, out->data) ?: padding_remove(&contents);
	out->size = r < 0 ? 0 : contents.size;
	return r;
}

void message_mac(const struct lsm_master_key *key, enum mac_domain domain, struct seal_place place,
		 struct slice bytes, uint8_t mac[MAC_SIZE])
{
	uint8_t prefix[1 + 2 * sizeof(uint64_t)] = { (uint8_t)domain };

	store_le64(prefix + 1, place.salt);
	store_le64(prefix + 1 + sizeof(uint64_t), place.offset);
	cipher_mac_prefixed(key, slice_of(prefix, sizeof(prefix)), bytes, mac);
}

bool message_mac_holds(const struct lsm_master_key *key, enum mac_domain domain,
		       struct seal_place place, struct slice bytes, struct slice mac)
{
	uint8_t expected[MAC_SIZE];

	assert(mac.size > 0 && mac.size <= MAC_SIZE);

	message_mac(key, domain, place, bytes, expected);
	return sodium_memcmp(expected, mac.data, mac.size) == 0;
}
