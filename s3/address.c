#include "address.h"

#include "message.h"
#include "s3.h"

#include <curl/curl.h>

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UNRESERVED LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._~"
#define BUCKET_SIZE_MAX 255
#define PREFIX_SIZE_MAX 800 /* leaves room for a name in a key's 1024 bytes */

DEFINE_CLEANUP(CURLU, curl_url_cleanup)
DEFINE_CLEANUP(char, curl_free)

/* NULL if there is no memory. */
static char *take_text(struct buffer *text)
{
	return buffer_terminate(text) ? (char *)TAKE(text->data) : NULL;
}

/* Servers differ on empty parts and dots, so the first are dropped and the others refused. */
static int append_prefix(struct buffer *out, const char *path, struct lsm_error *error)
{
	for (const char *at = path; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			return s3_fail(error, -EINVAL,
				       "the URL's prefix holds a control character");

	while (*(path += strspn(path, "/"))) {
		size_t size = strcspn(path, "/");

		if (size <= 2 && strspn(path, ".") == size)
			return s3_fail(error, -EINVAL, "the URL's prefix cannot hold . or ..");

		buffer_printf(out, "%.*s/", (int)size, path);
		path += size;
	}
	if (out->size > PREFIX_SIZE_MAX)
		return s3_fail(error, -EINVAL, "the URL's prefix is longer than %d bytes",
			       PREFIX_SIZE_MAX);
	return 0;
}

int address_parse(struct address *address, const char *url, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer prefix = { 0 };
	CLEANUP(buffer_release) struct buffer canonical = { 0 };
	const char *bucket;
	size_t size;
	int r;

	/* A wrong URL is not repeated, for some programs take keys in theirs. */
	if (!s3_is_url(url))
		return s3_fail(error, -EINVAL,
			       "the URL must be like s3://BUCKET/PREFIX; a server's address goes "
			       "in AWS_ENDPOINT_URL");

	bucket = url + strlen("s3://");
	size = strcspn(bucket, "/");
	if (size == 0 || size > BUCKET_SIZE_MAX || strspn(bucket, UNRESERVED) != size ||
	    bucket[0] == '.')
		return s3_fail(error, -EINVAL,
			       "the URL must be like s3://BUCKET/PREFIX, with a bucket's name of "
			       "letters, digits, dots and dashes; it holds no key and no server");

	r = append_prefix(&prefix, bucket + size, error);
	if (r != 0)
		return r;

	buffer_printf(&canonical, "s3://%.*s", (int)size, bucket);
	if (prefix.size > 0)
		buffer_printf(&canonical, "/%.*s", (int)prefix.size - 1, (char *)prefix.data);
	address->url = take_text(&canonical);
	address->prefix = take_text(&prefix);
	address->bucket = strndup(bucket, size);
	return address->url && address->prefix && address->bucket ? 0 : s3_no_memory(error);
}

static bool has_part(CURLU *url, CURLUPart part)
{
	CLEANUP(curl_freep) char *text = NULL;

	return curl_url_get(url, part, &text, 0) == CURLUE_OK;
}

static int append_endpoint(struct buffer *out, const char *endpoint, const char *origin,
			   struct lsm_error *error)
{
	CLEANUP(curl_url_cleanupp) CURLU *url = curl_url();
	CLEANUP(curl_freep) char *text = NULL;
	size_t size;

	if (!url)
		return s3_no_memory(error);
	if ((strncasecmp(endpoint, "http://", 7) != 0 &&
	     strncasecmp(endpoint, "https://", 8) != 0) ||
	    curl_url_set(url, CURLUPART_URL, endpoint, 0) != CURLUE_OK ||
	    has_part(url, CURLUPART_USER) || strpbrk(endpoint, "?#@"))
		return s3_fail(error, -EINVAL,
			       "the endpoint in %s must be like https://HOST or http://HOST:PORT, "
			       "with no key or query in it",
			       origin);
	if (curl_url_get(url, CURLUPART_URL, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK)
		return s3_no_memory(error);

	for (size = strlen(text); size > 0 && text[size - 1] == '/';)
		size--;
	buffer_printf(out, "%.*s", (int)size, text);
	return 0;
}

int address_locate(struct address *address, const char *endpoint, const char *origin,
		   const char *region, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer server = { 0 };
	CLEANUP(buffer_release) struct buffer base = { 0 };
	const char *bucket = address->bucket;
	/* Amazon's certificate covers one more label, so no name with a dot. */
	bool in_host = !endpoint && bucket[strspn(bucket, LOWER_AND_DIGITS "-")] == '\0';
	int r = 0;

	if (endpoint)
		r = append_endpoint(&server, endpoint, origin, error);
	else
		buffer_printf(&server, "https://%s%ss3.%s.amazonaws.com%s", in_host ? bucket : "",
			      in_host ? "." : "", region,
			      strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
	if (r != 0)
		return r;

	buffer_append(&base, buffer_slice(&server));
	if (!in_host)
		buffer_printf(&base, "/%s", bucket);
	address->is_amazon = !endpoint;
	address->endpoint = take_text(&server);
	address->base = take_text(&base);
	return address->endpoint && address->base ? 0 : s3_no_memory(error);
}

void address_release(struct address *address)
{
	free(address->url);
	free(address->bucket);
	free(address->prefix);
	free(address->endpoint);
	free(address->base);
}

void address_encode(struct buffer *out, const char *text, bool is_path)
{
	for (; *text; text++) {
		if (strchr(UNRESERVED, *text) || (is_path && *text == '/'))
			buffer_printf(out, "%c", *text);
		else
			buffer_printf(out, "%%%02X", (unsigned char)*text);
	}
}
