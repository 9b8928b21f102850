#include "keys/keyring.h"

#include "base/lock.h"

struct keyring {
	struct env *env;
	bool was_stored;
	mutex_t mutex;
	struct slot_list list GUARDED_BY(mutex);
};

static int read_files(const struct env *env, struct slot_files *ret, struct lsm_error *error)
{
	return slot_files_read(env->storage, ret, error)
		       ?: slot_files_authenticate(ret, env->options.key);
}

UNSHARED int keyring_open(struct env *env, struct keyring **ret, struct lsm_error *error)
{
	const struct slot_list *list;
	struct keyring *keyring;
	struct slot_files files;
	int r = read_files(env, &files, error);

	if (r < 0)
		return r;

	keyring = calloc(1, sizeof(*keyring));
	if (!keyring)
		return -ENOMEM;

	list = slot_files_newest(&files);
	keyring->env = env;
	keyring->was_stored = list;
	list = list ?: env->options.key->slots;
	if (list)
		keyring->list = *list;
	pthread_mutex_init(&keyring->mutex, NULL);
	*ret = keyring;
	return 0;
}

void keyring_free(struct keyring *keyring)
{
	pthread_mutex_destroy(&keyring->mutex);
	free(keyring);
}

bool keyring_was_stored(const struct keyring *keyring)
{
	return keyring->was_stored;
}

struct slot_list keyring_list(struct keyring *keyring)
{
	WITH_MUTEX(&keyring->mutex);
	return keyring->list;
}

int keyring_audit(struct keyring *keyring, struct slot_files *files, struct slot_list *list)
{
	WITH_MUTEX(&keyring->mutex);
	*list = keyring->list;
	return read_files(keyring->env, files, NULL);
}

int keyring_mend(struct keyring *keyring)
{
	struct slot_files files;

	WITH_MUTEX(&keyring->mutex);
	if (keyring->list.generation == 0)
		return 0;
	return read_files(keyring->env, &files, NULL)
		       ?: slot_files_write(keyring->env, &files, &keyring->list);
}

static int explain_failure(struct keyring *keyring, const struct slot_list *next, int r,
			   struct lsm_error *error) REQUIRES(keyring->mutex)
{
	const char *outcome = "nothing was changed";
	struct slot_files files;

	if (read_files(keyring->env, &files, NULL) < 0 || env_failure(keyring->env) < 0)
		outcome = "the change may have been made, so keep both the old key and the new";
	if (slot_copy_holds(&files.copies[0], next) || slot_copy_holds(&files.copies[1], next)) {
		keyring->list = *next;
		outcome = "the change is half made, so keep both the old key and the new until "
			  "the store has been opened again";
	}
	return error_set(error, r, "cannot write the key slots: %s; %s", lsm_strerror(r), outcome);
}

int keyring_change(struct keyring *keyring, struct slot_change *change, struct lsm_error *error)
{
	struct slot_files files;
	struct slot_list next;
	int r;

	WITH_MUTEX(&keyring->mutex);
	next = keyring->list;
	r = slot_list_apply(&next, change, keyring->env->options.key, error)
		    ?: read_files(keyring->env, &files, error);
	if (r < 0)
		return r;

	r = slot_files_write(keyring->env, &files, &next);
	if (r < 0)
		return explain_failure(keyring, &next, r, error);

	keyring->list = next;
	return 0;
}

int keyring_copy_to(struct keyring *keyring, struct env *destination)
{
	static const struct slot_files none = { { { .error = -ENOENT }, { .error = -ENOENT } } };
	struct slot_list list = keyring_list(keyring);

	return list.generation > 0 ? slot_files_write(destination, &none, &list) : 0;
}
