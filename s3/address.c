#include "address.h"

#include "message.h"
#include "s3.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdio.h>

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
	CURLUcode code;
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

	code = curl_url_get(url, CURLUPART_URL, &text, CURLU_NO_DEFAULT_PORT | CURLU_PUNYCODE);
	if (code != CURLUE_OK)
		return s3_fail(error, code == CURLUE_OUT_OF_MEMORY ? -ENOMEM : -EINVAL,
			       "the endpoint in %s cannot be used: %s", origin,
			       curl_url_strerror(code));

	for (size = strlen(text); size > 0 && text[size - 1] == '/';)
		size--;
	buffer_printf(out, "%.*s", (int)size, text);
	return 0;
}

/* What follows the scheme of an endpoint. */
static const char *host_of(const char *endpoint)
{
	return strstr(endpoint, "://") + strlen("://");
}

static bool is_ip_address(const char *host)
{
	char name[INET_ADDRSTRLEN + 1];
	struct in_addr parsed;

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(host, ":/"), host);
	return host[0] == '[' || inet_pton(AF_INET, name, &parsed) == 1;
}

/* A server's certificate covers one more label, so no name with a dot goes in the host. */
static bool bucket_goes_in_host(const struct address *address, enum addressing addressing)
{
	if (addressing == ADDRESSING_PATH || (addressing == ADDRESSING_AUTO && !address->is_amazon))
		return false;
	return address->bucket[strspn(address->bucket, LOWER_AND_DIGITS "-")] == '\0' &&
	       !is_ip_address(host_of(address->endpoint));
}

int address_locate(struct address *address, const char *endpoint, const char *origin,
		   const char *region, enum addressing addressing, struct lsm_error *error)
{
	CLEANUP(buffer_release) struct buffer server = { 0 };
	CLEANUP(buffer_release) struct buffer base = { 0 };
	const char *host;
	int r = 0;

	if (endpoint)
		r = append_endpoint(&server, endpoint, origin, error);
	else
		buffer_printf(&server, "https://s3.%s.amazonaws.com%s", region,
			      strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
	if (r != 0)
		return r;

	address->is_amazon = !endpoint;
	address->endpoint = take_text(&server);
	if (!address->endpoint)
		return s3_no_memory(error);

	host = host_of(address->endpoint);
	if (bucket_goes_in_host(address, addressing))
		buffer_printf(&base, "%.*s%s.%s", (int)(host - address->endpoint),
			      address->endpoint, address->bucket, host);
	else
		buffer_printf(&base, "%s/%s", address->endpoint, address->bucket);
	address->base = take_text(&base);
	if (!address->base)
		return s3_no_memory(error);

	host = host_of(address->base);
	address->path = strchrnul(host, '/');
	address->host = strndup(host, (size_t)(address->path - host));
	return address->host ? 0 : s3_no_memory(error);
}

void address_release(struct address *address)
{
	free(address->url);
	free(address->bucket);
	free(address->prefix);
	free(address->endpoint);
	free(address->base);
	free(address->host);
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
