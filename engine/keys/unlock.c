#include "keys/unlock.h"

#include "env/explain.h"
#include "keys/claims.h"

static int slots_new(const struct slot_files *files, struct lsm_slots **ret)
{
	struct lsm_slots *slots = malloc(sizeof(*slots));

	if (!slots)
		return -ENOMEM;

	slots->files = *files;
	*ret = slots;
	return 0;
}

int slots_decode(struct slice in, struct lsm_slots **ret)
{
	struct slot_files files = { .copies[1].error = -ENOENT };

	return slot_list_decode(in, &files.copies[0].list) ?: slots_new(&files, ret);
}

void lsm_slots_free(struct lsm_slots *slots)
{
	free(slots);
}

/* A copy from another store may open with the same passphrase, and must not hide the right one. */
static void drop_foreign(struct slot_files *files, const struct claims *claims)
{
	if (claims->count == 0)
		return;

	for (struct slot_copy *copy = files->copies; copy < files->copies + SLOT_COPIES; copy++)
		if (copy->error == 0 && !claims_include(claims, copy->list.key_id))
			copy->error = -EUCLEAN;
	if (!claims_include(claims, files->salvaged.key_id))
		files->salvaged.generation = 0;
}

int slot_files_read_fitting(struct lsm_storage *storage, struct slot_files *ret,
			    struct lsm_error *error)
{
	struct claims claims;
	int r = claims_read(storage, &claims) ?: slot_files_read(storage, ret, error);

	if (r == 0)
		drop_foreign(ret, &claims);
	return r;
}

/*
 * For a manifest that says plain, or that no slots fit. The other files decide between the two:
 * wrong advice would have the user write over the only slots, or give up an encrypted store.
 */
static int judge_without_slots(struct lsm_storage *storage, const struct claims *claims,
			       const struct slot_list *unfit, struct lsm_error *error)
{
	bool is_plain = claims->plain && claims->count == 0;
	uint64_t key_id = 0;
	int r = is_plain && !unfit ? 0 : claims_read_from_data(storage, &key_id);

	if (r < 0)
		return r;
	if (unfit && key_id != 0 && unfit->key_id == key_id)
		return error_set(error, -EUCLEAN,
				 "the manifest is another store's, and KEYS is right; put MANIFEST "
				 "and MANIFEST.copy back, or move both away and run lsmfsck -y");
	if (is_plain)
		return 0;
	if (claims->count == 0 && key_id == 0)
		return error_set(error, -ENOENT, "there is no store here");
	return error_set(
		error, -ENOKEY,
		"the store is encrypted, but its key slots are lost: KEYS and KEYS.copy are "
		"damaged, missing or another store's; copy KEYS from a fork or a backup");
}

static int read_slots(struct lsm_storage *storage, struct lsm_slots **ret, struct lsm_error *error)
{
	struct slot_files files, fitting;
	struct claims claims;
	bool is_plain;
	int r = claims_read(storage, &claims);

	if (r < 0)
		return r;

	is_plain = claims.plain && claims.count == 0;
	r = slot_files_read(storage, &files, error);
	if (r < 0)
		return is_plain ? 0 : r;

	fitting = files;
	drop_foreign(&fitting, &claims);
	if (!is_plain && slot_files_newest(&fitting))
		return slots_new(&fitting, ret) ?: 1;
	return judge_without_slots(storage, &claims, slot_files_newest(&files), error);
}

int lsm_slots_read(const char *path, struct lsm_storage *storage, struct lsm_slots **ret,
		   struct lsm_error *error)
{
	CLEANUP(storage_freep) struct lsm_storage *own = NULL;
	struct lsm_error cause = { "" };
	int r;

	if (!path && !storage)
		return error_set(error, -EINVAL, "no path was given for the store");

	r = storage ? 0 : posix_storage_new(path, false, false, &own);
	if (r == 0)
		r = read_slots(storage ?: own, ret, &cause);
	return error_explain(error, r, path, NULL, &cause);
}

int lsm_slots_info(const struct lsm_slots *slots, unsigned number, struct lsm_slot_info *ret)
{
	const struct slot_list *list = slot_files_newest(&slots->files);
	const struct slot *slot;

	if (!list || number >= LSM_SLOTS_MAX || list->slots[number].kind == 0)
		return 0;

	slot = &list->slots[number];
	*ret = (struct lsm_slot_info){ slot->kind, slot->passes, slot->memory_kib,
				       .created_ns = slot->created_s * NS_PER_S };
	return 1;
}

static bool same_slot(const struct slot *a, const struct slot *b)
{
	return a->kind == b->kind && a->passes == b->passes && a->memory_kib == b->memory_kib &&
	       a->created_s == b->created_s && memcmp(a->salt, b->salt, sizeof(a->salt)) == 0 &&
	       memcmp(a->nonce, b->nonce, sizeof(a->nonce)) == 0 &&
	       memcmp(a->wrapped, b->wrapped, sizeof(a->wrapped)) == 0 &&
	       memcmp(a->tag, b->tag, sizeof(a->tag)) == 0;
}

struct attempt {
	const struct slot_files *files;
	struct slice secret;
	bool forged; /* a slot opened, but no list was made with the key in it */
	struct lsm_master_key *key;
	unsigned number;
};

/* Which copy counts is known only with the key, so a slot of either is tried. 1 if it opens. */
static int try_slot(struct attempt *attempt, const struct slot *slot, unsigned number)
{
	CLEANUP(lsm_master_key_freep) struct lsm_master_key *key = NULL;
	struct slot_files files = *attempt->files;
	const struct slot_list *list;
	int r = slot_unwrap(slot, attempt->secret, &key);

	if (r <= 0)
		return r;

	r = slot_files_authenticate(&files, key);
	list = slot_files_newest(&files);
	attempt->forged |= !list;
	if (r < 0 || !list || !same_slot(&list->slots[number], slot))
		return r;

	key->slots = malloc(sizeof(*key->slots));
	if (!key->slots)
		return -ENOMEM;

	*key->slots = *list;
	attempt->key = TAKE(key);
	attempt->number = number;
	return 1;
}

static int try_kind(struct attempt *attempt, enum lsm_slot_kind kind)
{
	const struct slot_files *files = attempt->files;
	const struct slot_list *lists[SLOT_COPIES];
	int r = 0;

	for (size_t i = 0; i < SLOT_COPIES; i++)
		lists[i] = files->copies[i].error == 0 ? &files->copies[i].list
						       : slot_files_newest(files);

	for (unsigned number = 0; number < LSM_SLOTS_MAX && r == 0; number++) {
		const struct slot *tried = NULL;

		for (size_t i = 0; i < SLOT_COPIES && r == 0; i++) {
			const struct slot *slot = &lists[i]->slots[number];

			if (slot->kind != kind || (tried && same_slot(tried, slot)))
				continue;
			tried = slot;
			r = try_slot(attempt, slot, number);
		}
	}
	return r;
}

int lsm_slots_unlock(const struct lsm_slots *slots, const void *secret, size_t size,
		     struct lsm_master_key **ret, unsigned *number)
{
	struct attempt attempt = { &slots->files, .secret = slice_of(secret, size) };
	/* Recovery keys cost nothing to try. */
	int r = try_kind(&attempt, LSM_SLOT_RECOVERY) ?: try_kind(&attempt, LSM_SLOT_PASSPHRASE);

	if (r <= 0)
		return r ?: attempt.forged ? -EUCLEAN : -EKEYREJECTED;

	*ret = attempt.key;
	if (number)
		*number = attempt.number;
	return 0;
}
