#include "check/stubs.h"

#include "env/explain.h"
#include "env/whole_file.h"
#include "remote/fetch/evicted.h"
#include "remote/fetch/tier.h"
#include "remote/remote_state.h"

struct mending {
	struct repair *repair;
	const struct recovery *recovery;
	struct connection *connection;
	struct connection own_connection; /* for a store that has no stub left, and so no tier */
	struct remote_state remotes;
	struct evicted_set damaged; /* missing ones too */
	struct file_id home;        /* the remote that the sound stubs name */
	bool has_home;

	struct head head;
	struct catalog *catalog; /* the head's, if the store's is lost and the head is its own */
	bool is_only_place;      /* what this remote lacks is nowhere */
	struct lsm_error cause;
};

static void mending_release(struct mending *m)
{
	if (m->connection == &m->own_connection)
		connection_release(m->connection);
	remote_state_release(&m->remotes);
	evicted_release(&m->damaged);
	catalog_freep(&m->catalog);
	head_release(&m->head);
}

static int judge_stub(struct mending *m, const struct head_file *file)
{
	const struct catalog_file *listed =
		catalog_find(&m->recovery->catalog, file->kind, file->number);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct stub stub = { 0 };
	int r;

	if (!listed && !m->recovery->rebuilt)
		return 0;

	r = stub_read(m->connection->directory, file->kind, file->number, &bytes, &stub);
	if (r == 0 && listed &&
	    !file_id_equal(&stub.file.object.id, &catalog_file_identity(listed)->id))
		r = -EUCLEAN;
	if (error_is_damage(r))
		return evicted_add(&m->damaged, file->kind, file->number) ? 0 : -ENOMEM;
	if (r == 0) {
		m->home = stub.remote;
		m->has_home = true;
	}
	return r;
}

static int find_damaged(struct mending *m)
{
	CLEANUP(evicted_release) struct evicted_set stubs = { 0 }, idle = { 0 };
	int r = evicted_scan(m->connection->directory, &stubs, &idle);

	for (size_t i = 0; i < stubs.count && r == 0; i++)
		r = judge_stub(m, &stubs.items[i].file);
	return r;
}

static bool is_missing(const struct mending *m, enum file_kind kind, uint64_t number)
{
	return !listing_has(&m->recovery->listing, kind, number);
}

/* Nothing says whether such a file was evicted, but a remote may have it either way. */
static int find_missing(struct mending *m)
{
	const struct catalog *catalog = &m->recovery->catalog;

	if (m->remotes.count == 0 || m->connection->options->no_healing)
		return 0;

	for (size_t i = 0; i < catalog->file_count; i++) {
		const struct file_identity *file = catalog_file_identity(&catalog->files[i]);

		if (file->kind != FILE_TABLE && is_missing(m, file->kind, file->number) &&
		    !evicted_add(&m->damaged, file->kind, file->number))
			return -ENOMEM;
	}
	return 0;
}

static int reach_home(struct mending *m)
{
	const struct known_remote *known;
	int r;

	if (!m->has_home && m->remotes.count > 0)
		m->home = m->remotes.items[0].remote;
	r = connection_connect(m->connection, &m->home, &m->cause);
	if (r == 0)
		r = head_fetch(m->connection->objects, m->connection->env->options.key, &m->head,
			       NULL, &m->cause);
	if (r != 0)
		return r;

	/* Without a sound stub, one of several remotes may be a mere backup. */
	known = remote_state_find(&m->remotes, &m->head.remote);
	m->is_only_place = m->has_home ? file_id_equal(&m->home, &m->head.remote)
				       : known && m->remotes.count == 1;
	if (!m->is_only_place && (m->has_home || !m->head.evicts))
		return error_set(&m->cause, -EREMOTE, "%s is not known as the remote that has it",
				 m->connection->objects->url);
	if (!m->recovery->rebuilt)
		return 0;
	if (!known || !known_remote_has_commit(known, &m->head.commit))
		return error_set(&m->cause, -EPERM,
				 "the manifest is lost too, and the head of %s is another store's",
				 m->connection->objects->url);
	return head_catalog(&m->head, &m->catalog, &m->cause);
}

static int make_from(struct mending *m, const struct value_file_info *info,
		     const struct object_ref *object, struct buffer *out)
{
	struct head_file file = { *object, info->identity.kind, info->identity.number, info->size };
	struct head head = { .remote = m->head.remote, .files = &file, .file_count = 1 };

	return stub_make(m->connection->objects, &head, info, out, &m->cause);
}

struct search {
	const struct value_file_info *info;
	struct object_ref object;
	bool found;
};

static int note_object(void *context, const struct lsm_object_info *listed)
{
	struct search *search = context;
	struct object_ref object;

	if (listed->size == search->info->size && object_name_parse(listed->name, &object) &&
	    file_id_equal(&object.id, &search->info->identity.id)) {
		search->object = object;
		search->found = true;
	}
	return 0;
}

/* -ESTALE if the remote has no object of the file. */
static int make_stub(struct mending *m, const struct value_file_info *info, struct buffer *out)
{
	const struct head_file *file =
		head_find(&m->head, info->identity.kind, info->identity.number);
	struct lsm_objects *objects = m->connection->objects;
	struct search search = { .info = info };
	int r = -ESTALE;

	if (file && file->size == info->size && file_id_equal(&file->object.id, &info->identity.id))
		r = make_from(m, info, &file->object, out);
	if (r != -ESTALE)
		return r;

	/* After a takeover no head names it, but it lasts for the grace period. */
	r = objects->ops->list(objects, OBJECT_PREFIX, note_object, &search, &m->cause);
	if (r != 0)
		return r;
	return search.found ? make_from(m, info, &search.object, out)
			    : error_set(&m->cause, -ESTALE, "it is not in %s", objects->url);
}

static int refuse(const struct mending *m, const struct head_file *file, int r,
		  struct lsm_error *error)
{
	bool missing = is_missing(m, file->kind, file->number);

	if (r == -ENOMEM)
		return r;
	return error_set(error, -EREMOTEIO,
			 "%s is %s, and is left alone because its remote may have the data; "
			 "repair again when that can be read, or give the data up %swith lsmfsck "
			 "-y --no-backup: %s",
			 missing ? file_name_of(file->kind, file->number).text
				 : stub_name_of(file->kind, file->number).text,
			 missing ? "missing" : "damaged",
			 missing ? "" : "by deleting this file and going on ",
			 error_text(&m->cause, r));
}

/* 1, or 0 if there is nothing to make it from. */
static int mend_stub(struct mending *m, const struct head_file *file, struct lsm_error *error)
{
	const struct catalog_file *listed =
		catalog_find(m->catalog ?: &m->recovery->catalog, file->kind, file->number);
	struct stub_name name = stub_name_of(file->kind, file->number);
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	struct stub stub = { 0 };
	int r;

	/* A store that never evicted gets the file itself back, from the verification. */
	if (is_missing(m, file->kind, file->number) && !m->head.evicts && !m->has_home)
		return 0;

	r = listed ? make_stub(m, &listed->field.values, &bytes) : -ESTALE;
	if (r == -ESTALE && m->is_only_place)
		return 0;
	if (r != 0)
		return refuse(m, file, r, error);

	r = whole_file_replace(m->connection->directory, NULL, name.text, buffer_slice(&bytes));
	if (r == 0)
		r = storage_sync(m->connection->directory);
	if (r < 0)
		return error_set(error, r, "cannot write %s: %s", name.text, strerror(-r));

	/* The verification would take the data behind an unreadable stub for lost. */
	r = stub_read(m->connection->directory, file->kind, file->number, &bytes, &stub);
	if (r < 0)
		return error_set(error, r,
				 "cannot read %s, which was just written: %s; copy the store to a "
				 "sound disk, and repair it there",
				 name.text, lsm_strerror(r));

	r = repair_tell(m->repair, LSM_ACTION_MENDED, catalog_file_identity(listed),
			AFFECTS_NOTHING, "its stub is made anew from the remote");
	return r ?: 1;
}

int repair_stubs(struct repair *repair, struct lsm_error *error)
{
	CLEANUP(mending_release)
	struct mending m = { .repair = repair, .recovery = repair->check.recovery };
	struct tier *tier = remote_of(repair->check.db)->tier;
	bool any = false;
	int r;

	m.connection = tier ? tier_connection(tier) : &m.own_connection;
	if (!tier)
		connection_init(m.connection, db_env(repair->check.db),
				&remote_of(repair->check.db)->options);

	r = remote_state_load(m.connection->directory, &m.remotes, error);
	if (r == 0)
		r = find_damaged(&m) ?: find_missing(&m);
	if (r != 0 || m.damaged.count == 0)
		return r;

	r = reach_home(&m);
	if (r != 0)
		return refuse(&m, &m.damaged.items[0].file, r, error);

	for (size_t i = 0; i < m.damaged.count && r >= 0; i++) {
		r = mend_stub(&m, &m.damaged.items[i].file, error);
		any |= r > 0;
	}
	return r < 0 ? r : any;
}
