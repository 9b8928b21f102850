#include "keys/secret.h"

#include "format/cipher.h"

#include <sodium.h>

#define GROUP_DIGITS 4

/* Crockford's base 32, which has no two letters that look alike. */
static const char alphabet[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct slice secret_trim(struct slice secret)
{
	struct slice mark = slice_of_string("\xef\xbb\xbf");
	size_t start = slice_starts_with(secret, mark) ? mark.size : 0, end = secret.size;

	while (start < end && is_blank(secret.data[start]))
		start++;
	while (start < end && is_blank(secret.data[end - 1]))
		end--;
	return start < end ? slice_of(secret.data + start, end - start) : slice_of(NULL, 0);
}

/* 0 for a byte that is no digit. */
static uint8_t digit_of(uint8_t byte)
{
	if (byte >= 'a' && byte <= 'z')
		byte -= 'a' - 'A';
	if (byte == 'O')
		return '0';
	if (byte == 'I' || byte == 'L')
		return '1';
	return memchr(alphabet, byte, sizeof(alphabet) - 1) ? byte : 0;
}

bool secret_as_recovery_key(struct slice secret, uint8_t digits[RECOVERY_DIGITS])
{
	size_t count = 0;

	for (size_t at = 0; at < secret.size; at++) {
		uint8_t byte = secret.data[at];

		/* A word processor puts dashes and spaces of its own, which are not ASCII. */
		if (is_blank(byte) || byte == '-' || byte >= 0x80)
			continue;
		if (count == RECOVERY_DIGITS || digit_of(byte) == 0)
			return false;
		digits[count++] = digit_of(byte);
	}
	return count == RECOVERY_DIGITS;
}

int lsm_recovery_key_generate(char text[LSM_RECOVERY_KEY_SIZE])
{
	uint8_t random[RECOVERY_DIGITS];
	int r = cipher_random(random, sizeof(random));

	for (size_t i = 0; i < RECOVERY_DIGITS && r == 0; i++) {
		if (i > 0 && i % GROUP_DIGITS == 0)
			*text++ = '-';
		*text++ = alphabet[random[i] % (sizeof(alphabet) - 1)];
		*text = '\0';
	}
	sodium_memzero(random, sizeof(random));
	return r;
}
