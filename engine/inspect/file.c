/* Finds out what a file is, with the help of its store's manifest if that is at hand. */
#include "db/db.h"
#include "env/whole_file.h"
#include "inspect/walk.h"
#include "remote/stub.h"
#include "version/load.h"

#include <limits.h>
#include <stdio.h>

struct subject {
	struct walk walk;
	const struct lsm_master_key *key;
	struct file_header header;
	int header_error;
	uint64_t size;
	struct catalog catalog; /* empty unless it is that of the file's store */
	const struct catalog_file *listed;
	struct file_set *set;
	struct store_file *file;
};

static void subject_free(struct subject *s)
{
	walk_release(&s->walk);
	catalog_release(&s->catalog);
	store_file_unrefp(&s->file);
	if (s->set)
		file_set_free(s->set);
	free(s);
}
DEFINE_CLEANUP(struct subject, subject_free)

static int read_header(struct subject *s, struct lsm_storage *storage, const char *name)
{
	CLEANUP(file_closep) struct file *file = NULL;
	int r = storage_open(storage, name, OPEN_READ, &file);

	if (r == 0)
		r = file_size(file, &s->size);
	if (r == 0)
		s->header_error = file_header_read(file, s->key, &s->header);
	return r;
}

static int consult_manifest(struct subject *s, struct lsm_storage *storage, const char *name)
{
	struct file_header *header = &s->header;
	struct manifest_state state;
	enum file_kind kind;
	uint64_t number;
	int r = manifest_load(storage, s->key, &state, &s->catalog, NULL);

	/* The manifest speaks for a damaged header, so that a wrong key is not shown as damage. */
	if ((r == -ENOKEY || r == -EKEYREJECTED) && s->header_error == -EUCLEAN)
		return r;
	if (r < 0)
		return r == -ENOMEM ? r : 0;

	if (s->header_error == 0) {
		s->listed = catalog_find(&s->catalog, header->kind, header->number);
		if (s->listed && !file_id_equal(&catalog_file_identity(s->listed)->id, &header->id))
			s->listed = NULL;
	} else if (file_name_parse(name, &kind, &number) &&
		   (s->listed = catalog_find(&s->catalog, kind, number))) {
		header->kind = kind;
		header->number = number;
		header->id = catalog_file_identity(s->listed)->id;
		header->store = state.store;
	}
	if (!s->listed && !file_id_equal(&header->store, &state.store))
		s->catalog.tree_count = 0;
	return 0;
}

static void tell_header(struct subject *s)
{
	const struct file_header *header = &s->header;

	TELL(&s->walk, 0, "header", lsm_text("type", file_kind_name(header->kind)),
	     lsm_number("version", header->version), lsm_number("number", header->number),
	     lsm_number("size", s->size), id_field("id", &header->id),
	     id_field("store", &header->store),
	     lsm_if(header->kind == FILE_SEGMENT,
		    lsm_number("previous_size", header->previous_size)),
	     lsm_if(header->key_id != 0, lsm_flag("encrypted", true)));
	if (s->header_error < 0 && !error_is_refusal(s->header_error))
		walk_damage(&s->walk, "header", 0, FILE_HEADER_SIZE,
			    s->header_error == -EBADMSG ? -EUCLEAN : s->header_error);
	if (s->listed && s->size < catalog_file_size(s->listed))
		walk_damage(&s->walk, "missing end", s->size,
			    catalog_file_size(s->listed) - s->size, -EUCLEAN);

	for (unsigned i = 0; header->kind != FILE_MANIFEST && i < s->catalog.tree_count; i++)
		TELL(&s->walk, 1, "tree", lsm_number("tree", i),
		     lsm_text("name", s->catalog.trees[i].name));
}

static int open_subject(struct subject *s, struct lsm_storage *storage, const char *name)
{
	struct file_identity identity;
	int r = read_header(s, storage, name);

	if (r == 0 && !error_is_refusal(s->header_error))
		r = consult_manifest(s, storage, name);
	if (r < 0)
		return r;
	if (!s->listed && s->header_error < 0 && s->header_error != -EUCLEAN &&
	    !error_is_refusal(s->header_error))
		return s->header_error;

	identity = (struct file_identity){ s->header.kind, s->header.number, s->header.id };
	r = file_set_new(storage, NULL, 1, &s->set);
	if (r < 0)
		return r;

	file_set_use_key(s->set, s->key);
	return store_file_new_named(s->set, name, &identity, s->size, &s->file);
}

/* -EBADMSG if the file is no stub. */
static int inspect_stub(struct lsm_storage *storage, const char *name,
			const struct lsm_inspector *inspector)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	CLEANUP(file_closep) struct file *file = NULL;
	struct walk walk = { .inspector = inspector };
	char magic[ENVELOPE_MAGIC_SIZE];
	struct stub stub;
	int r;

	if (storage_open(storage, name, OPEN_READ, &file) != 0 ||
	    file_read(file, 0, magic, sizeof(magic)) != 0 ||
	    memcmp(magic, STUB_MAGIC, sizeof(magic)) != 0)
		return -EBADMSG;

	r = whole_file_read(storage, name, STUB_SIZE_MAX, &bytes);
	if (r == 0)
		r = stub_decode(buffer_slice(&bytes), &stub);
	if (r == 0) {
		struct file_name own = file_name_of(stub.file.kind, stub.file.number);
		struct object_name object = object_name_of(&stub.file.object);

		TELL(&walk, 0, "evicted", lsm_text("file", own.text),
		     lsm_number("size", stub.file.size), id_field("id", &stub.file.object.id),
		     id_field("remote", &stub.remote), lsm_text("object", object.text));
	} else if (r == -EUCLEAN) {
		walk_damage(&walk, "stub", 0, bytes.size, r);
	}
	return r == 0 || r == -EUCLEAN ? walk.result : r;
}

int inspect_file(struct lsm_storage *storage, const char *name,
		 const struct lsm_inspector *inspector)
{
	CLEANUP(subject_freep) struct subject *s = calloc(1, sizeof(*s));
	int r;

	if (!s)
		return -ENOMEM;

	s->key = inspector->key;
	r = open_subject(s, storage, name);
	if (r == -EBADMSG) {
		r = inspect_parity(storage, name, inspector);
		return r == -EBADMSG ? inspect_stub(storage, name, inspector) : r;
	}
	if (r < 0)
		return r;

	s->walk = (struct walk){ .inspector = inspector, .gather.storage = storage };
	tell_header(s);
	if (error_is_refusal(s->header_error))
		return s->header_error;

	if (s->header.kind == FILE_TABLE)
		walk_table(&s->walk, s->file,
			   s->listed ? s->listed->field.table.tree : LSM_TREES_MAX);
	else if (s->header.kind == FILE_PACK)
		walk_pack(&s->walk, s->file);
	else
		walk_records(&s->walk, s->file, &s->header,
			     s->catalog.tree_count > 0 &&
				     s->header.number >= s->catalog.counters.replay_segment);
	return s->walk.result;
}

int lsm_inspect_file(const char *path, const struct lsm_inspector *inspector)
{
	CLEANUP(storage_freep) struct lsm_storage *storage = NULL;
	CLEANUP(freep) char *real = realpath(path, NULL);
	char stub[PATH_MAX + sizeof(STUB_SUFFIX)], *slash;
	int r;

	if (CHECK_RESERVED(inspector, NULL) < 0)
		return -EINVAL;
	if (!real && errno == ENOENT) {
		snprintf(stub, sizeof(stub), "%s" STUB_SUFFIX, path);
		real = realpath(stub, NULL);
	}
	if (!real)
		return -errno;

	slash = strrchr(real, '/');
	*slash = '\0';
	r = posix_storage_new(slash == real ? "/" : real, false, false, &storage);
	return r < 0 ? r : inspect_file(storage, slash + 1, inspector);
}
