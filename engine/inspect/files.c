/* The files of a store's directory, by their names and sizes alone. */
#include "env/health.h"
#include "env/reserve.h"
#include "inspect/walk.h"
#include "remote/fetch/tier.h"
#include "remote/remote.h"

struct file_walk {
	struct walk walk;
	struct lsm *db;
};

static const char *type_of_other(const char *name)
{
	const char *suffix = strrchr(name, '.');

	if (suffix && strcmp(suffix, DAMAGED_SUFFIX) == 0)
		return "damaged";
	if (strncmp(name, RESERVE_FILE_NAME, strlen(RESERVE_FILE_NAME)) == 0)
		return "reserve";
	return strcmp(name, CACHE_FILE_NAME) == 0 ? "cache" : "other";
}

static int tell_file(void *context, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct file_walk *w = context;
	struct file_identity identity = { 0 };
	bool is_parity = parity_name_parse(name, &identity.kind, &identity.number);
	bool is_numbered = !is_parity && file_name_parse(name, &identity.kind, &identity.number);
	bool is_evicted = is_numbered && tier_is_evicted(remote_of(w->db)->tier, &identity);
	const char *type = is_numbered ? file_kind_name(identity.kind) : type_of_other(name);
	uint64_t size = 0;
	int r = storage_open(db_env(w->db)->storage, name, OPEN_READ, &file)
			?: file_size(file, &size);

	walk_check(&w->walk, r);
	TELL(&w->walk, 0, "file", lsm_text("name", name),
	     lsm_text("type", is_parity ? "parity" : type),
	     lsm_if(r == 0, lsm_number("size", size)),
	     lsm_if(is_parity, lsm_text("of", file_kind_name(identity.kind))),
	     lsm_if(is_evicted, lsm_flag("evicted", true)));
	return MIN(w->walk.result, 0);
}

int lsm_inspect_files(struct lsm *db, const struct lsm_inspector *inspector)
{
	struct file_walk w = { .walk.inspector = inspector, .db = db };

	if (!db_env(db)->options.read_only || CHECK_RESERVED(inspector, NULL) < 0)
		return -EINVAL;
	return storage_list(db_env(db)->storage, tell_file, &w);
}
