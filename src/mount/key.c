#include "mount/key.h"

#include "base/escape.h"
#include "fs_store.h"
#include "log/log.h"
#include "optional_text.h"
#include "remote_access.h"

/* With a client of its own: one that has made a request would not survive the fork. */
static int unlock_bucket(const struct options *options, const struct fs_key_source *source,
			 const char *url, struct lsm_master_key **ret, struct lsm_error *error)
{
	CLEANUP(remote_access_release) struct remote_access access = { 0 };
	int r;

	remote_access_init(&access, unless_empty(options->remote.endpoint),
			   unless_empty(options->remote.credentials));
	r = remote_access_open(&access, url, error);
	return r ?: fs_key_unlock_remote(source, access.remote.objects, ret, error);
}

static int make_key(const struct options *options, const struct fs_key_source *source,
		    const char *store, struct lsm_master_key **ret)
{
	struct lsm_error error;
	int r;

	if (!options->key.encrypt && fs_key_is_given(source))
		return log_error(
			-EINVAL,
			"there is no store at %s for that key; add -o encrypt to create an "
			"encrypted one",
			escape(store).text);

	r = options->key.encrypt ? fs_key_create(source, store, ret, &error) : 0;
	return r < 0 ? log_error(r, "%s", error.message) : 0;
}

int mount_key_obtain(const struct options *options, const char *store, struct lsm_master_key **ret)
{
	const struct fs_key_source source = {
		unless_empty(options->key.file),
		unless_empty(options->key.command),
		.options = "-o keyfile= or -o key_command=",
	};
	bool is_bucket = names_remote(store);
	struct lsm_error error;
	int r = is_bucket ? unlock_bucket(options, &source, store, ret, &error)
			  : fs_key_unlock(&source, store, ret, &error);

	if (r != 0)
		return r < 0 ? log_error(r, "%s", error.message) : 0;

	if (!is_bucket && !fs_store_exists(store))
		return options->create && !options->fs.lsm.read_only
			       ? make_key(options, &source, store, ret)
			       : 0;
	if (options->key.encrypt)
		return log_error(-EKEYREJECTED,
				 "%s is not encrypted, and `encrypt` only applies to a new store; "
				 "`lsmctl convert` makes an encrypted copy",
				 escape(store).text);
	return 0;
}

void mount_key_advise(const char *point)
{
	log_line(LOG_NOTICE,
		 "without its key, nobody can get the files back; `lsmctl key add %s --recovery` "
		 "makes a recovery key to write down",
		 escape(point).text);
}

void mount_key_check_slots(const char *store, const char *point)
{
	CLEANUP(lsm_slots_freep) struct lsm_slots *slots = NULL;

	if (!names_remote(store) && lsm_slots_read(store, NULL, &slots, NULL) == -ENOKEY)
		log_line(LOG_WARNING,
			 "warning: the key slots are lost, so nothing will open the store again; "
			 "run `lsmctl key add %s` before it is unmounted",
			 escape(point).text);
}
