#include "settings/bequest.h"

#include "log/log.h"
#include "lsm_keys.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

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

int bequest_update(struct handover *handover, const struct mount_settings *settings)
{
	CLEANUP(buffer_release) struct buffer exported = { 0 };
	const struct remote_access *access = settings->remote->current;
	struct handover_record *record = handover->record;
	int r;

	snprintf(record->approved, sizeof(record->approved), "%s",
		 settings->stored.is_approved ? settings->stored.config.text : "");
	/* Whatever a death interrupts, no keys then pass for those of another remote. */
	record->remote[0] = '\0';
	if (!access->remote.objects)
		return 0;

	remote_access_export(access, S3_KEYS_AND_COMMAND, &exported);
	r = buffer_status(&exported)
		    ?: handover_replace_credentials(handover, buffer_slice(&exported));
	if (exported.data)
		explicit_bzero(exported.data, exported.size);
	if (r == 0)
		describe_remote(&settings->running.remote, access->credentials ?: "",
				record->remote);
	return r;
}

static int leave_bucket_head(struct handover *handover, const struct lsm_bucket_head *head)
{
	int fd = head->data ? memfd_create("lsmfs-head", MFD_CLOEXEC) : 0;

	if (fd <= 0)
		return fd < 0 ? -errno : 0;

	handover->record->descriptors[HANDOVER_BUCKET_HEAD] = fd;
	return write(fd, head->data, head->size) == (ssize_t)head->size ? 0 : -ENOMEM;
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

int bequest_leave(struct handover *handover, const struct mount_settings *settings,
		  const struct lsm_master_key *key)
{
	const struct options *options = &settings->running;
	struct handover_record *record = handover->record;
	int r;

	memcpy(record->home, settings->home, sizeof(record->home));
	snprintf(record->credentials, sizeof(record->credentials), "%s",
		 settings->remote->access.credentials ?: "");

	/* Stored settings may change, but the kernel and the supervisor rely on these. */
	snprintf(record->pinned, sizeof(record->pinned),
		 "nocreate,writeback=%s,strictopen=%s,supervise=%s,durability=%s",
		 yes_or_no(options->fs.writeback), yes_or_no(options->strict_open),
		 yes_or_no(options->supervise),
		 option_format(options, option_find("durability")).text);

	r = handover_put_secret(handover, HANDOVER_CREDENTIALS, slice_of(NULL, 0));
	r = r ?: bequest_update(handover, settings);
	r = r ?: leave_bucket_head(handover, &settings->remote->head);
	return r == 0 && key ? leave_key(handover, key) : r;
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

int bequest_take_bucket_head(const struct handover *handover, struct lsm_bucket_head *ret)
{
	int fd = handover->record->descriptors[HANDOVER_BUCKET_HEAD];
	off_t size = lseek(fd, 0, SEEK_END);
	CLEANUP(freep) void *data = size > 0 ? malloc((size_t)size) : NULL;

	if (!data || pread(fd, data, (size_t)size, 0) != size)
		return log_error(-ENOMEM, "cannot take over the state of the bucket");

	*ret = (struct lsm_bucket_head){ TAKE(data), (size_t)size };
	return 0;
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
