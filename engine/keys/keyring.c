#include "keys/keyring.h"

#include "base/lock.h"
#include "keys/claims.h"

#define RETRY_AFTER_NS (60 * NS_PER_S)

struct keyring {
	struct env *env;
	bool was_stored;
	mutex_t mutex;
	struct slot_list list GUARDED_BY(mutex);
	uint64_t retry_at_ns GUARDED_BY(mutex);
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

/* 1 or 0. Someone may have emptied the directory, or moved another store into it. */
static int holds_our_store(const struct env *env)
{
	uint64_t ours = lsm_master_key_id(env->options.key), key_id = 0;
	struct claims claims;
	int r = claims_read(env->storage, &claims);

	if (r < 0)
		return r;
	if (claims.plain || claims.count > 0)
		return claims_include(&claims, ours);
	return claims_read_from_data(env->storage, &key_id) ?: key_id == ours;
}

static int preserve(struct keyring *keyring) REQUIRES(keyring->mutex)
{
	struct env *env = keyring->env;
	struct slot_files files;
	bool holds[SLOT_COPIES];
	int r;

	/* What cannot be looked at is not known to be lost. */
	if (keyring->list.generation == 0 || read_files(env, &files, NULL) < 0)
		return 0;

	for (size_t i = 0; i < SLOT_COPIES; i++)
		holds[i] = slot_copy_holds(&files.copies[i], &keyring->list);
	if ((holds[0] && holds[1]) || holds_our_store(env) <= 0)
		return 0;

	r = slot_files_write(env, &files, &keyring->list);
	if (r < 0)
		keyring->retry_at_ns = env_now_ns(env) + RETRY_AFTER_NS;
	for (size_t i = 0; i < SLOT_COPIES; i++)
		if (!holds[i])
			env_warn(env, "%s has lost the key slots, and %s%s", slot_file_names[i],
				 r < 0 ? "cannot be written anew: " : "is written anew from memory",
				 r < 0 ? lsm_strerror(r) : "");
	return holds[0] || holds[1] ? 0 : r;
}

int keyring_preserve(struct keyring *keyring)
{
	WITH_MUTEX(&keyring->mutex);
	return preserve(keyring);
}

void keyring_tick(struct keyring *keyring)
{
	WITH_MUTEX(&keyring->mutex);
	if (env_now_ns(keyring->env) >= keyring->retry_at_ns && preserve(keyring) < 0)
		env_warn(keyring->env,
			 "the store may not open again; fork or push it before it is closed");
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
	static const struct slot_files none = { .copies = { { .error = -ENOENT },
							    { .error = -ENOENT } } };
	struct slot_list list = keyring_list(keyring);

	return list.generation > 0 ? slot_files_write(destination, &none, &list) : 0;
}
