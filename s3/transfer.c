/* One signed HTTP exchange, on a connection that is kept for the next. */
#include "client.h"

#include "base/lock.h"
#include "sign.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define ERROR_BODY_MAX (64 * KIB)
#define CONNECT_TIMEOUT_S 10L
#define STALL_BYTES_PER_S 1024L
#define SOCKET_BUFFER_SIZE (256L << 10)

struct transfer {
	struct client *client;
	const struct request *request;
	struct reply *reply;
	CURL *handle;
	struct curl_slist *headers;
	struct buffer path; /* encoded */
	bool failed;        /* to set it up */
	size_t sent;
	bool began;
	uint64_t skip; /* bytes to come before those that were asked for */
};

#define SET(transfer, option, value)                                                               \
	((transfer)->failed |= curl_easy_setopt((transfer)->handle, option, value) != CURLE_OK)

static CURL *take_handle(struct client *client)
{
	WITH_MUTEX(&client->mutex);

	return client->idle_count > 0 ? client->idle[--client->idle_count] : curl_easy_init();
}

static bool keep_handle(struct client *client, CURL *handle)
{
	WITH_MUTEX(&client->mutex);

	if (client->idle_count == IDLE_HANDLES_MAX)
		return false;

	client->idle[client->idle_count++] = handle;
	return true;
}

/* Empty if there is none. */
static const char *header_of(struct transfer *transfer, const char *name)
{
	struct curl_header *header;

	if (curl_easy_header(transfer->handle, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
		return "";
	return header->value;
}

/* A server may ignore the range and send the whole object. */
static void begin_body(struct transfer *transfer)
{
	char start[32];
	int size = snprintf(start, sizeof(start), "bytes %" PRIu64 "-", transfer->request->offset);

	transfer->began = true;
	curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
	if (transfer->reply->status != HTTP_PARTIAL_CONTENT)
		transfer->skip = transfer->request->offset;
	else if (!transfer->request->destination ||
		 strncmp(header_of(transfer, "Content-Range"), start, (size_t)size) != 0)
		transfer->reply->wrong_range = true;
}

/* Returns whether to go on. */
static bool fill(struct transfer *transfer, const char *data, size_t size)
{
	struct reply *reply = transfer->reply;
	size_t skipped = (size_t)MIN(transfer->skip, size);
	size_t taken = MIN(size - skipped, transfer->request->size - reply->filled);

	memcpy(transfer->request->destination + reply->filled, data + skipped, taken);
	transfer->skip -= skipped;
	reply->filled += taken;
	return skipped + taken == size;
}

static size_t on_receive(char *data, size_t unit, size_t size, void *context)
{
	struct transfer *transfer = context;
	const struct request *request = transfer->request;
	struct reply *reply = transfer->reply;
	bool is_object;

	transfer->client->received_bytes += size;
	if (!transfer->began)
		begin_body(transfer);
	if (reply->wrong_range)
		return 0;

	is_object = http_is_success(reply->status) && request->method == METHOD_GET;
	if (is_object && request->destination)
		return fill(transfer, data, size) ? size : 0;

	reply->too_large = size > (is_object ? request->size : ERROR_BODY_MAX) - reply->body.size;
	if (!reply->too_large)
		buffer_append(&reply->body, slice_of(data, size));
	return reply->too_large || reply->body.failed ? 0 : size;
}

static size_t on_send(char *data, size_t unit, size_t count, void *context)
{
	struct transfer *transfer = context;
	struct slice payload = transfer->request->payload;
	size_t size = MIN(unit * count, payload.size - transfer->sent);

	if (size > 0)
		memcpy(data, payload.data + transfer->sent, size);
	transfer->sent += size;
	transfer->client->sent_bytes += size;
	return size;
}

/* libcurl starts over when a kept connection turns out to be dead. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
	if (offset != 0 || origin != SEEK_SET)
		return CURL_SEEKFUNC_CANTSEEK;

	((struct transfer *)context)->sent = 0;
	return CURL_SEEKFUNC_OK;
}

/* Called at least once a second. */
static int on_progress(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
		       curl_off_t up)
{
	return ((struct client *)context)->cancelled;
}

static void add_header(struct transfer *transfer, const char *name, const char *value)
{
	CLEANUP(buffer_release) struct buffer line = { 0 };
	struct curl_slist *longer;

	buffer_printf(&line, "%s: %s", name, value);
	longer = line.failed ? NULL : curl_slist_append(transfer->headers, (char *)line.data);
	if (longer)
		transfer->headers = longer;
	else
		transfer->failed = true;
}

/* The endpoint and nothing else: no proxy from the environment, and no redirect. */
static void set_route(struct transfer *transfer)
{
	CLEANUP(buffer_release) struct buffer url = { 0 };
	const struct config *config = &transfer->client->config;
	const struct request *request = transfer->request;
	struct buffer *path = &transfer->path;

	buffer_printf(path, "%s", config->address.path);
	if (request->name || path->size == 0)
		buffer_printf(path, "/");
	if (request->name) {
		address_encode(path, config->address.prefix, true);
		address_encode(path, request->name, true);
	}
	buffer_printf(&url, "%.*s", (int)(config->address.path - config->address.base),
		      config->address.base);
	buffer_append(&url, buffer_slice(path));
	buffer_printf(&url, "%s%s", request->query ? "?" : "", request->query ?: "");
	transfer->failed |= path->failed || url.failed;

	SET(transfer, CURLOPT_URL, (char *)url.data);
	SET(transfer, CURLOPT_PROXY, "");
	SET(transfer, CURLOPT_FOLLOWLOCATION, 0L);
	SET(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	SET(transfer, CURLOPT_SSL_VERIFYPEER, 1L);
	SET(transfer, CURLOPT_SSL_VERIFYHOST, 2L);
	if (config->ca_bundle) {
		SET(transfer, CURLOPT_CAINFO, config->ca_bundle);
		/* The bundle replaces the system's. Not every TLS library has such a folder. */
		(void)curl_easy_setopt(transfer->handle, CURLOPT_CAPATH, NULL);
	}
}

/* After set_route(). Amazon takes no PUT without a checksum in a bucket with Object Lock. */
static void set_signed_headers(struct transfer *transfer, const struct payload_hash *payload_hash)
{
	static const char *const methods[] = { "GET", "PUT", "DELETE" };
	CLEANUP(buffer_release) struct buffer authorization = { 0 };
	WITH_MUTEX(&transfer->client->mutex);
	const struct config *config = &transfer->client->config;
	const struct request *request = transfer->request;
	bool has_checksum = request->method == METHOD_PUT && !config->omits_checksums;
	char now[SIGN_TIME_SIZE] = "";
	const struct header headers[] = {
		{ "host", config->address.host },
		{ "if-match", request->if_match },
		{ "if-none-match", request->if_none_match },
		{ "x-amz-checksum-sha256", has_checksum ? payload_hash->base64 : NULL },
		{ "x-amz-content-sha256", payload_hash->hex },
		{ "x-amz-date", now },
		{ "x-amz-security-token", config->keys.token },
	};
	const struct signed_request whole = {
		.method = methods[request->method],
		.path = (const char *)transfer->path.data,
		.query = request->query ?: "",
		.headers = headers,
		.header_count = ARRAY_SIZE(headers),
		.payload_hash = payload_hash->hex,
		.time = now,
	};

	if (transfer->failed)
		return;

	sign_format_time(time(NULL), now);
	sign_request(&whole, &config->keys, config->region, &authorization);
	transfer->failed = authorization.failed;
	if (!transfer->failed)
		add_header(transfer, "Authorization", (const char *)authorization.data);
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		if (headers[i].value)
			add_header(transfer, headers[i].name, headers[i].value);
}

static void set_method(struct transfer *transfer)
{
	const struct request *request = transfer->request;
	char range[48];

	if (request->method == METHOD_DELETE)
		SET(transfer, CURLOPT_CUSTOMREQUEST, "DELETE");
	if (request->method == METHOD_PUT) {
		SET(transfer, CURLOPT_UPLOAD, 1L);
		SET(transfer, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->payload.size);
	}
	if (request->destination) {
		snprintf(range, sizeof(range), "%" PRIu64 "-%" PRIu64, request->offset,
			 request->offset + request->size - 1);
		SET(transfer, CURLOPT_RANGE, range);
	}
}

static void set_plumbing(struct transfer *transfer)
{
	long timeout_s = (long)transfer->client->config.timeout_s;

	SET(transfer, CURLOPT_USERAGENT, "lsmfs/" LSMFS_VERSION);
	SET(transfer, CURLOPT_HTTPHEADER, transfer->headers);
	SET(transfer, CURLOPT_ERRORBUFFER, transfer->reply->transport_text);
	SET(transfer, CURLOPT_NOSIGNAL, 1L);
	SET(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
	SET(transfer, CURLOPT_CONNECTTIMEOUT, MIN(timeout_s, CONNECT_TIMEOUT_S));
	SET(transfer, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
	SET(transfer, CURLOPT_LOW_SPEED_TIME, (timeout_s + 1) / 2);
	SET(transfer, CURLOPT_BUFFERSIZE, SOCKET_BUFFER_SIZE);
	SET(transfer, CURLOPT_UPLOAD_BUFFERSIZE, SOCKET_BUFFER_SIZE);
	SET(transfer, CURLOPT_WRITEFUNCTION, on_receive);
	SET(transfer, CURLOPT_WRITEDATA, transfer);
	SET(transfer, CURLOPT_READFUNCTION, on_send);
	SET(transfer, CURLOPT_READDATA, transfer);
	SET(transfer, CURLOPT_SEEKFUNCTION, on_seek);
	SET(transfer, CURLOPT_SEEKDATA, transfer);
	SET(transfer, CURLOPT_XFERINFOFUNCTION, on_progress);
	SET(transfer, CURLOPT_XFERINFODATA, transfer->client);
	SET(transfer, CURLOPT_NOPROGRESS, 0L);
}

/* One that does not fit counts as absent. */
static void copy_header(struct transfer *transfer, const char *name, char *text, size_t size)
{
	const char *value = header_of(transfer, name);

	if (strlen(value) < size)
		memcpy(text, value, strlen(value) + 1);
}

static void perform(struct transfer *transfer)
{
	struct reply *reply = transfer->reply;

	transfer->client->requests++;
	reply->transport = curl_easy_perform(transfer->handle);
	curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	if (reply->status == 0)
		return;

	copy_header(transfer, "ETag", reply->tag.text, sizeof(reply->tag.text));
	copy_header(transfer, "x-amz-bucket-region", reply->region, sizeof(reply->region));
	reply->sized =
		*header_of(transfer, "Content-Length") || *header_of(transfer, "Transfer-Encoding");
	reply->date = curl_getdate(header_of(transfer, "Date"), NULL);
}

static int exchange(struct client *client, const struct request *request,
		    const struct payload_hash *payload_hash, struct reply *reply)
{
	struct transfer transfer = { client, request, reply, .handle = take_handle(client) };

	buffer_clear(&reply->body);
	*reply = (struct reply){ .body = reply->body };
	if (!transfer.handle)
		return -ENOMEM;

	set_route(&transfer);
	set_signed_headers(&transfer, payload_hash);
	set_method(&transfer);
	set_plumbing(&transfer);
	if (!transfer.failed)
		perform(&transfer);

	curl_easy_reset(transfer.handle);
	curl_slist_free_all(transfer.headers);
	buffer_release(&transfer.path);
	if (!keep_handle(client, transfer.handle))
		curl_easy_cleanup(transfer.handle);
	return transfer.failed || reply->body.failed ? -ENOMEM : 0;
}

int transfer_run(struct client *client, const struct request *request,
		 const struct payload_hash *payload_hash, struct reply *reply)
{
	int r;

	TEMP_FAILURE_RETRY(sem_wait(&client->handle_slots));
	r = exchange(client, request, payload_hash, reply);
	sem_post(&client->handle_slots);
	return r;
}
