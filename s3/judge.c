/* What a reply means, and what to tell the user about it. */
#include "client.h"

#include "base/lock.h"
#include "message.h"
#include "xml.h"

#include <stdio.h>

#define SKEW_MAX_S (15 * 60) /* what S3 allows */

struct hearing {
	const struct config *config;
	const struct request *request;
	const struct reply *reply;
	const char *url, *endpoint, *name;
	struct error_document document;
	char answer[96]; /* "503 SlowDown" */
	struct lsm_error *error;
};

static bool code_is(const struct hearing *h, const char *code)
{
	return strcmp(h->document.code, code) == 0;
}

static bool is_conditional(const struct request *request)
{
	return request->if_match || request->if_none_match;
}

/* A server's word is repeated only if it is a plain one, and no part of a secret. */
static void censor(struct client *client, char *word)
{
	WITH_MUTEX(&client->mutex);
	const char *secrets[] = { client->config.keys.secret, client->config.keys.token };

	if (!region_is_valid(word))
		word[0] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
		if (secrets[i] && (strstr(secrets[i], word) ||
				   (strlen(secrets[i]) >= 8 && strstr(word, secrets[i]))))
			word[0] = '\0';
}

static int judge_transport(const struct hearing *h)
{
	const struct reply *reply = h->reply;
	const char *cause = reply->transport_text[0] ? reply->transport_text
						     : curl_easy_strerror(reply->transport);

	switch (reply->transport) {
	case CURLE_OUT_OF_MEMORY:
		return s3_no_memory(h->error);
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return s3_fail(h->error, -ECONNABORTED,
			       "the TLS certificate of the endpoint %s is not trusted (%s); for a "
			       "private authority, set AWS_CA_BUNDLE",
			       h->endpoint, cause);
	case CURLE_SSL_CONNECT_ERROR:
		return s3_fail(h->error, -EHOSTUNREACH,
			       "no TLS connection with the endpoint %s (%s); check that it is not "
			       "plain http://",
			       h->endpoint, cause);
	default:
		return s3_fail(h->error, -EHOSTUNREACH,
			       "no answer from the endpoint %s (%s); check its address, and that "
			       "the server is up",
			       h->endpoint, cause);
	}
}

static int not_s3(const struct hearing *h, const char *what)
{
	return s3_fail(
		h->error, -EPROTO,
		"the endpoint %s does not answer as S3 does (%s); check its address and port",
		h->endpoint, what);
}

static int ends_early(const struct hearing *h)
{
	return s3_fail(h->error, -EUCLEAN, "%s/%s is shorter than it should be", h->url, h->name);
}

static int judge_success(const struct hearing *h)
{
	const struct request *request = h->request;
	const struct reply *reply = h->reply;

	if (reply->wrong_range)
		return not_s3(h, "it sent another range than was asked for");
	if (request->destination && reply->filled == request->size)
		return 0;
	if (reply->too_large && request->method == METHOD_GET)
		return s3_fail(h->error, -EFBIG, "%s/%s is larger than it can be", h->url, h->name);
	if (reply->too_large)
		return not_s3(h, "a long page for an answer");
	if (reply->transport != CURLE_OK)
		return judge_transport(h);
	if (request->method == METHOD_GET && !reply->sized)
		return s3_fail(h->error, -EHOSTUNREACH,
			       "the endpoint %s ended an answer without giving its length",
			       h->endpoint);
	if (request->name && request->method != METHOD_DELETE && !request->destination &&
	    !reply->tag.text[0])
		return not_s3(h, "no ETag");
	return request->destination ? ends_early(h) : 0;
}

static int judge_refusal(const struct hearing *h)
{
	static const char *const verbs[] = { "read", "write", "delete" };
	const char *origin = h->config->keys_origin;
	long skew_s = h->reply->date > 0 ? (long)(time(NULL) - h->reply->date) : 0;

	if (code_is(h, "InvalidAccessKeyId"))
		return s3_fail(h->error, -EACCES, "%s does not know the access key id; check %s",
			       h->endpoint, origin);
	if (code_is(h, "SignatureDoesNotMatch"))
		return s3_fail(h->error, -EACCES,
			       "%s says that the secret access key is wrong; check %s", h->endpoint,
			       origin);
	if (code_is(h, "InvalidObjectState"))
		return s3_fail(h->error, -EACCES,
			       "%s/%s is archived, as in Glacier; restore the objects under the "
			       "prefix, and remove the rule that archives them",
			       h->url, h->name);
	if (strstr(h->document.code, "Token"))
		return s3_fail(h->error, -EACCES,
			       "%s says that the session token is wrong or has expired (%s); renew "
			       "it along with %s",
			       h->endpoint, h->answer, origin);
	if (code_is(h, "RequestTimeTooSkewed") || labs(skew_s) > SKEW_MAX_S)
		return s3_fail(
			h->error, -EACCES,
			"this machine's clock differs from that of %s by %ld s; set it right",
			h->endpoint, skew_s);
	return s3_fail(h->error, -EACCES,
		       "%s denies access (%s): check that the key in %s may %s in %s", h->endpoint,
		       h->answer, origin, h->request->name ? verbs[h->request->method] : "list",
		       h->url);
}

/* A bare 404 may be any web server's, and must not pass for an absent object. */
static int judge_absence(const struct hearing *h)
{
	if (code_is(h, "NoSuchBucket"))
		return s3_fail(h->error, -ENXIO,
			       "there is no bucket %s at %s; check its name, or create it",
			       h->config->address.bucket, h->endpoint);
	if (!code_is(h, "NoSuchKey") || !h->request->name)
		return not_s3(h, h->answer);
	return s3_fail(h->error, is_conditional(h->request) ? -EEXIST : -ENOENT,
		       "%s/%s does not exist", h->url, h->name);
}

/* Returns 0 unless the request went to the wrong place. */
static int judge_place(const struct hearing *h)
{
	const char *region = h->document.region, *ours = h->config->region;
	long status = h->reply->status;

	if ((status / 100 == 3 || status == 400) && *region && strcmp(region, ours) != 0)
		return s3_fail(h->error, -EREMOTE,
			       "the bucket %s is in the region %s, not %s; set AWS_REGION=%s",
			       h->config->address.bucket, region, ours, region);
	if (code_is(h, "AuthorizationHeaderMalformed") || strstr(h->document.code, "Region") ||
	    code_is(h, "IllegalLocationConstraintException"))
		return s3_fail(h->error, -EREMOTE,
			       "%s does not accept the region %s (%s); set AWS_REGION", h->endpoint,
			       ours, h->answer);
	if (status / 100 == 3)
		return s3_fail(h->error, -EREMOTE,
			       "the endpoint %s redirects (%s), which is not followed; give the "
			       "bucket's own endpoint and region",
			       h->endpoint, h->answer);
	return 0;
}

/* 409 is two conditional writes that met; the codes are a body that was cut or changed. */
static bool may_pass(const struct hearing *h)
{
	long status = h->reply->status;

	return (status >= 500 && status != 501) || status == 408 || status == 409 ||
	       status == 429 || code_is(h, "SlowDown") || code_is(h, "RequestTimeout") ||
	       code_is(h, "IncompleteBody") || code_is(h, "BadDigest") ||
	       code_is(h, "XAmzContentSHA256Mismatch");
}

static int judge_failure(const struct hearing *h)
{
	long status = h->reply->status;
	int r = judge_place(h);

	if (r != 0)
		return r;
	if (status == 412)
		return s3_fail(h->error, -EEXIST, "%s/%s was written by another", h->url, h->name);
	if (status == 416)
		return ends_early(h);
	if (may_pass(h))
		return s3_fail(h->error, -EHOSTUNREACH,
			       "the endpoint %s keeps answering %s; try again later", h->endpoint,
			       h->answer);
	if (status == 501 && is_conditional(h->request))
		return s3_fail(h->error, -EOPNOTSUPP,
			       "%s has no conditional writes, which keep a second writer out; use "
			       "a server that has them",
			       h->endpoint);
	if (status == 404)
		return judge_absence(h);
	if (status == 401 || status == 403 || strstr(h->document.code, "Token"))
		return judge_refusal(h);
	if (!h->document.code[0])
		return not_s3(h, h->answer);
	return s3_fail(h->error, -EREMOTEIO, "%s refuses the request for %s/%s: %s", h->endpoint,
		       h->url, h->name, h->answer);
}

int reply_judge(struct client *client, const struct request *request, const struct reply *reply,
		struct lsm_error *error)
{
	struct hearing h = {
		.config = &client->config,
		.request = request,
		.reply = reply,
		.url = client->config.address.url,
		.endpoint = client->config.address.endpoint,
		.name = request->name ? request->name : "",
		.error = error,
	};

	if (reply->status / 100 == 2)
		return judge_success(&h);

	error_document_parse(buffer_slice(&reply->body), &h.document);
	if (reply->status < 200 ||
	    (reply->transport != CURLE_OK && !reply->too_large && !h.document.code[0]))
		return judge_transport(&h);

	if (reply->region[0])
		memcpy(h.document.region, reply->region, sizeof(reply->region));
	censor(client, h.document.code);
	censor(client, h.document.region);
	snprintf(h.answer, sizeof(h.answer), "%ld%s%s", reply->status,
		 h.document.code[0] ? " " : "", h.document.code);
	return judge_failure(&h);
}
