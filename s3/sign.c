#include "sign.h"

#include <sodium.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DAY_SIZE 8 /* of the start of a time */
#define DIGEST_SIZE crypto_hash_sha256_BYTES
#define HEX_SIZE (2 * DIGEST_SIZE + 1)

void sign_format_time(time_t time, char ret[static SIGN_TIME_SIZE])
{
	struct tm parts;

	if (!gmtime_r(&time, &parts) || !strftime(ret, SIGN_TIME_SIZE, "%Y%m%dT%H%M%SZ", &parts))
		ret[0] = '\0';
}

/* `key` may be `ret`. */
static void hmac(struct slice key, struct slice text, uint8_t ret[static DIGEST_SIZE])
{
	crypto_auth_hmacsha256_state state;

	crypto_auth_hmacsha256_init(&state, key.data, key.size);
	crypto_auth_hmacsha256_update(&state, text.data, text.size);
	crypto_auth_hmacsha256_final(&state, ret);
}

static void append_header_names(struct buffer *out, const struct signed_request *request)
{
	const char *separator = "";

	for (size_t i = 0; i < request->header_count; i++) {
		if (request->headers[i].value) {
			buffer_printf(out, "%s%s", separator, request->headers[i].name);
			separator = ";";
		}
	}
}

static void append_canonical_request(struct buffer *out, const struct signed_request *request)
{
	buffer_printf(out, "%s\n%s\n%s\n", request->method, request->path, request->query);
	for (size_t i = 0; i < request->header_count; i++)
		if (request->headers[i].value)
			buffer_printf(out, "%s:%s\n", request->headers[i].name,
				      request->headers[i].value);
	buffer_printf(out, "\n");
	append_header_names(out, request);
	buffer_printf(out, "\n%s", request->payload_hash);
}

void sign_request(const struct signed_request *request, const struct keys *keys, const char *region,
		  struct buffer *out)
{
	CLEANUP(buffer_release) struct buffer canonical = { 0 };
	CLEANUP(buffer_release) struct buffer scope = { 0 };
	CLEANUP(buffer_release) struct buffer text = { 0 };
	CLEANUP(buffer_release) struct buffer secret = { 0 };
	uint8_t digest[DIGEST_SIZE] = { 0 };
	const struct slice key = slice_of(digest, sizeof(digest));
	char hex[HEX_SIZE];

	append_canonical_request(&canonical, request);
	buffer_printf(&scope, "%.*s/%s/s3/aws4_request", DAY_SIZE, request->time, region);
	buffer_printf(&secret, "AWS4%s", keys->secret);
	if (canonical.failed || scope.failed || secret.failed) {
		out->failed = true;
		return;
	}

	crypto_hash_sha256(digest, canonical.data, canonical.size);
	buffer_printf(&text, ALGORITHM "\n%s\n%s\n%s", request->time, (char *)scope.data,
		      sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
	out->failed |= text.failed;

	/* Each part of the scope narrows the key, and the last key signs the text. */
	hmac(buffer_slice(&secret), slice_of(request->time, DAY_SIZE), digest);
	hmac(key, slice_of_string(region), digest);
	hmac(key, slice_of_string("s3"), digest);
	hmac(key, slice_of_string("aws4_request"), digest);
	hmac(key, buffer_slice(&text), digest);

	buffer_printf(out, ALGORITHM " Credential=%s/%s, SignedHeaders=", keys->id,
		      (char *)scope.data);
	append_header_names(out, request);
	buffer_printf(out, ", Signature=%s",
		      sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
}
