#include "bequest.h"

#include "log/log.h"
#include "lsm_keys.h"

#include <stdio.h>

#define CREDENTIALS_MAX ((size_t)64 << 10)

static const char *yes_or_no(bool value)
{
	return value ? "yes" : "no";
}

static void describe_remote(const struct remote_options *options, const char *credentials,
			    char ret[HANDOVER_OPTIONS_SIZE])
{
	snprintf(ret, HANDOVER_OPTIONS_SIZE, "%s\n%s\n%s", options->url, options->endpoint,
		 credentials);
}

static int leave_credentials(struct handover *handover, const struct remote_options *options,
			     const struct s3_access *access)
{
	CLEANUP(buffer_release) struct buffer exported = { 0 };
	struct handover_record *record = handover->record;
	int r;

	snprintf(record->credentials, sizeof(record->credentials), "%s", access->credentials ?: "");
	if (!access->remote.objects)
		return 0;

	describe_remote(options, record->credentials, record->remote);
	s3_export(access->remote.objects, &exported);
	r = buffer_status(&exported)
		    ?: handover_put_secret(handover, HANDOVER_CREDENTIALS, buffer_slice(&exported));
	if (exported.data)
		explicit_bzero(exported.data, exported.size);
	return r;
}

static int leave_key(struct handover *handover, const struct lsm_master_key *key)
{
	uint8_t bytes[LSM_MASTER_KEY_SIZE];
	int r;

	lsm_master_key_export(key, bytes);
	r = handover_put_secret(handover, HANDOVER_MASTER_KEY, slice_of(bytes, sizeof(bytes)));
	explicit_bzero(bytes, sizeof(bytes));
	return r;
}

int bequest_leave(struct handover *handover, const struct options *options,
		  const struct remote_mount *remote, const struct lsm_master_key *key)
{
	/* A stored setting may change meanwhile, but the kernel and the supervisor rely on these.
	 */
	snprintf(handover->record->pinned, sizeof(handover->record->pinned),
		 "nocreate,writeback=%s,strictopen=%s,supervise=%s,durability=%s",
		 yes_or_no(options->fs.writeback), yes_or_no(options->strict_open),
		 yes_or_no(options->supervise),
		 option_format(options, option_find("durability")).text);

	return leave_credentials(handover, &options->remote, remote->current)
		       ?: (key ? leave_key(handover, key) : 0);
}

int bequest_take_options(const struct handover *handover, struct options *options)
{
	const struct handover_record *record = handover->record;
	struct remote_options *remote = &options->remote;
	int r = options_parse(options, record->options) ?: options_parse(options, record->pinned);

	if (remote->credentials[0] && strlen(record->credentials) < sizeof(remote->credentials))
		memcpy(remote->credentials, record->credentials, sizeof(remote->credentials));

	/* Another store may have taken the remote over since, and must keep it. */
	if (record->restarts + record->deaths > 0 || record->restart_unique != 0)
		remote->takeover = false;
	return r;
}

int bequest_take_credentials(const struct handover *handover, const struct remote_options *options,
			     struct remote_mount *remote)
{
	char wanted[HANDOVER_OPTIONS_SIZE];
	uint8_t *bytes;
	ssize_t size;

	describe_remote(options, options->credentials, wanted);
	if (strcmp(wanted, handover->record->remote) != 0)
		return 0;

	bytes = buffer_extend(&remote->exported, CREDENTIALS_MAX);
	size = bytes ? handover_get_secret(handover, HANDOVER_CREDENTIALS, bytes, CREDENTIALS_MAX)
		     : -ENOMEM;
	remote->exported.size = (size_t)MAX(size, 0);
	return size < 0 ? log_error((int)size, "cannot take over the keys of the remote: %s",
				    strerror((int)-size))
			: 0;
}

int bequest_take_key(const struct handover *handover, struct lsm_master_key **ret)
{
	uint8_t bytes[LSM_MASTER_KEY_SIZE];
	int r = (int)handover_get_secret(handover, HANDOVER_MASTER_KEY, bytes, sizeof(bytes));

	if (r > 0)
		r = r == sizeof(bytes) ? lsm_master_key_import(bytes, ret) : -EBADMSG;
	explicit_bzero(bytes, sizeof(bytes));
	return r < 0 ? log_error(r, "cannot take over the store's key: %s", strerror(-r)) : 0;
}
