/* What a reply means, and what to tell the user about it. */
#include "client.h"

#include "base/lock.h"
#include "message.h"
#include "xml.h"

#include <stdio.h>

#define SKEW_MAX_S (15 * 60) /* what S3 allows */

struct attempt {
	const struct config *config;
	const struct request *request;
	const struct reply *reply;
	const char *url, *endpoint, *name;
	struct error_document document;
	char answer[96]; /* "503 SlowDown" */
	struct lsm_error *error;
};

static bool code_is(const struct attempt *attempt, const char *code)
{
	return strcmp(attempt->document.code, code) == 0;
}

static bool is_conditional(const struct request *request)
{
	return request->if_match || request->if_none_match;
}

/* Text from the server goes into a message only if it is a plain word and no part of a secret. */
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

static int classify_transport(const struct attempt *attempt)
{
	const struct reply *reply = attempt->reply;
	const char *cause = reply->transport_text[0] ? reply->transport_text
						     : curl_easy_strerror(reply->transport);

	switch (reply->transport) {
	case CURLE_OUT_OF_MEMORY:
		return s3_no_memory(attempt->error);
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return s3_fail(attempt->error, -ECONNABORTED,
			       "the TLS certificate of the endpoint %s is not trusted (%s); for a "
			       "private authority, set AWS_CA_BUNDLE",
			       attempt->endpoint, cause);
	case CURLE_SSL_CONNECT_ERROR:
		return s3_fail(attempt->error, -EHOSTUNREACH,
			       "no TLS connection with the endpoint %s (%s); check that it is not "
			       "plain http://",
			       attempt->endpoint, cause);
	default:
		return s3_fail(attempt->error, -EHOSTUNREACH,
			       "no answer from the endpoint %s (%s); check its address, and that "
			       "the server is up",
			       attempt->endpoint, cause);
	}
}

static int not_s3(const struct attempt *attempt, const char *what)
{
	return s3_fail(
		attempt->error, -EPROTO,
		"the endpoint %s does not answer as S3 does (%s); check its address and port",
		attempt->endpoint, what);
}

static int ends_early(const struct attempt *attempt)
{
	return s3_fail(attempt->error, -EUCLEAN, "%s/%s is shorter than it should be", attempt->url,
		       attempt->name);
}

static int classify_success(const struct attempt *attempt)
{
	const struct request *request = attempt->request;
	const struct reply *reply = attempt->reply;

	if (reply->wrong_range)
		return not_s3(attempt, "it sent another range than was asked for");
	if (request->destination && reply->filled == request->size)
		return 0;
	if (reply->too_large && request->method == METHOD_GET)
		return s3_fail(attempt->error, -EFBIG, "%s/%s is larger than it can be",
			       attempt->url, attempt->name);
	if (reply->too_large)
		return not_s3(attempt, "a long page for an answer");
	if (reply->transport != CURLE_OK)
		return classify_transport(attempt);
	if (request->method == METHOD_GET && !reply->sized)
		return s3_fail(attempt->error, -EHOSTUNREACH,
			       "the endpoint %s ended an answer without giving its length",
			       attempt->endpoint);
	if (request->name && request->method != METHOD_DELETE && !request->destination &&
	    !reply->tag.text[0])
		return not_s3(attempt, "no ETag");
	return request->destination ? ends_early(attempt) : 0;
}

static int classify_refusal(const struct attempt *attempt)
{
	static const char *const verbs[] = { "read", "write", "delete" };
	const char *origin = attempt->config->keys_origin;
	long skew_s = attempt->reply->date > 0 ? (long)(time(NULL) - attempt->reply->date) : 0;

	if (code_is(attempt, "InvalidAccessKeyId"))
		return s3_fail(attempt->error, -EACCES,
			       "%s does not know the access key id; check %s", attempt->endpoint,
			       origin);
	if (code_is(attempt, "SignatureDoesNotMatch"))
		return s3_fail(attempt->error, -EACCES,
			       "%s says that the secret access key is wrong; check %s",
			       attempt->endpoint, origin);
	if (code_is(attempt, "InvalidObjectState"))
		return s3_fail(attempt->error, -EACCES,
			       "%s/%s is archived, as in Glacier; restore the objects under the "
			       "prefix, and remove the rule that archives them",
			       attempt->url, attempt->name);
	if (strstr(attempt->document.code, "Token"))
		return s3_fail(attempt->error, -EACCES,
			       "%s says that the session token is wrong or has expired (%s); renew "
			       "it along with %s",
			       attempt->endpoint, attempt->answer, origin);
	if (code_is(attempt, "RequestTimeTooSkewed") || labs(skew_s) > SKEW_MAX_S)
		return s3_fail(
			attempt->error, -EACCES,
			"this machine's clock differs from that of %s by %ld s; set it right",
			attempt->endpoint, skew_s);
	return s3_fail(attempt->error, -EACCES,
		       "%s denies access (%s): check that the key in %s may %s in %s",
		       attempt->endpoint, attempt->answer, origin,
		       attempt->request->name ? verbs[attempt->request->method] : "list",
		       attempt->url);
}

/* A bare 404 may be any web server's, and must not pass for an absent object. */
static int classify_absence(const struct attempt *attempt)
{
	if (code_is(attempt, "NoSuchBucket"))
		return s3_fail(attempt->error, -ENXIO,
			       "there is no bucket %s at %s; check its name, or create it",
			       attempt->config->address.bucket, attempt->endpoint);
	if (!code_is(attempt, "NoSuchKey") || !attempt->request->name)
		return not_s3(attempt, attempt->answer);
	return s3_fail(attempt->error, is_conditional(attempt->request) ? -EEXIST : -ENOENT,
		       "%s/%s does not exist", attempt->url, attempt->name);
}

/* Returns 0 unless the request went to the wrong place. */
static int classify_redirect(const struct attempt *attempt)
{
	const char *region = attempt->document.region, *ours = attempt->config->region;
	long status = attempt->reply->status;

	if ((http_is_redirect(status) || status == HTTP_BAD_REQUEST) && *region &&
	    strcmp(region, ours) != 0)
		return s3_fail(attempt->error, -EREMOTE,
			       "the bucket %s is in the region %s, not %s; set AWS_REGION=%s",
			       attempt->config->address.bucket, region, ours, region);
	if (code_is(attempt, "AuthorizationHeaderMalformed") ||
	    strstr(attempt->document.code, "Region") ||
	    code_is(attempt, "IllegalLocationConstraintException"))
		return s3_fail(attempt->error, -EREMOTE,
			       "%s does not accept the region %s (%s); set AWS_REGION",
			       attempt->endpoint, ours, attempt->answer);
	if (http_is_redirect(status))
		return s3_fail(attempt->error, -EREMOTE,
			       "the endpoint %s redirects (%s), which is not followed; give the "
			       "bucket's own endpoint and region",
			       attempt->endpoint, attempt->answer);
	return 0;
}

/*
 * Whether another try may work. A conflict is a race between two conditional writes; some of
 * the codes mean that the body was cut short or changed on its way.
 */
static bool is_transient(const struct attempt *attempt)
{
	long status = attempt->reply->status;

	return (status >= HTTP_INTERNAL_SERVER_ERROR && status != HTTP_NOT_IMPLEMENTED) ||
	       status == HTTP_REQUEST_TIMEOUT || status == HTTP_CONFLICT ||
	       status == HTTP_TOO_MANY_REQUESTS || code_is(attempt, "SlowDown") ||
	       code_is(attempt, "RequestTimeout") || code_is(attempt, "IncompleteBody") ||
	       code_is(attempt, "BadDigest") || code_is(attempt, "XAmzContentSHA256Mismatch");
}

static int classify_failure(const struct attempt *attempt)
{
	long status = attempt->reply->status;
	int r = classify_redirect(attempt);

	if (r != 0)
		return r;
	if (status == HTTP_PRECONDITION_FAILED)
		return s3_fail(attempt->error, -EEXIST, "%s/%s was written by another",
			       attempt->url, attempt->name);
	if (status == HTTP_RANGE_NOT_SATISFIABLE)
		return ends_early(attempt);
	if (is_transient(attempt))
		return s3_fail(attempt->error, -EHOSTUNREACH,
			       "the endpoint %s keeps answering %s; try again later",
			       attempt->endpoint, attempt->answer);
	if (status == HTTP_NOT_IMPLEMENTED && is_conditional(attempt->request))
		return s3_fail(attempt->error, -EOPNOTSUPP,
			       "%s has no conditional writes, which keep a second writer out; use "
			       "a server that has them",
			       attempt->endpoint);
	if (status == HTTP_NOT_FOUND)
		return classify_absence(attempt);
	if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN ||
	    strstr(attempt->document.code, "Token"))
		return classify_refusal(attempt);
	if (!attempt->document.code[0])
		return not_s3(attempt, attempt->answer);
	return s3_fail(attempt->error, -EREMOTEIO, "%s refuses the request for %s/%s: %s",
		       attempt->endpoint, attempt->url, attempt->name, attempt->answer);
}

int reply_classify(struct client *client, const struct request *request, const struct reply *reply,
		   struct lsm_error *error)
{
	struct attempt attempt = {
		.config = &client->config,
		.request = request,
		.reply = reply,
		.url = client->config.address.url,
		.endpoint = client->config.address.endpoint,
		.name = request->name ? request->name : "",
		.error = error,
	};

	if (http_is_success(reply->status))
		return classify_success(&attempt);

	error_document_parse(buffer_slice(&reply->body), &attempt.document);
	if (reply->status < HTTP_OK ||
	    (reply->transport != CURLE_OK && !reply->too_large && !attempt.document.code[0]))
		return classify_transport(&attempt);

	if (reply->region[0])
		memcpy(attempt.document.region, reply->region, sizeof(reply->region));
	censor(client, attempt.document.code);
	censor(client, attempt.document.region);
	snprintf(attempt.answer, sizeof(attempt.answer), "%ld%s%s", reply->status,
		 attempt.document.code[0] ? " " : "", attempt.document.code);
	return classify_failure(&attempt);
}
