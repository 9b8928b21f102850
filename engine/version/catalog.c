#include "version/catalog.h"

static void file_release(struct catalog_file *file)
{
	edit_field_release(&file->field);
	free(file->keys);
}

void catalog_release(struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->file_count; i++)
		file_release(&catalog->files[i]);
	free(catalog->files);
	free(catalog->snapshots);
	loss_list_release(&catalog->losses);
	features_release(&catalog->features);
	memset(catalog, 0, sizeof(*catalog));
}

void catalog_free(struct catalog *catalog)
{
	catalog_release(catalog);
	free(catalog);
}

const struct file_identity *catalog_file_identity(const struct catalog_file *file)
{
	return file->field.tag == FIELD_TABLE ? &file->field.table.identity
					      : &file->field.values.identity;
}

uint64_t catalog_file_size(const struct catalog_file *file)
{
	return file->field.tag == FIELD_TABLE ? file->field.table.size : file->field.values.size;
}

/* True if it is there. Either way `at` is where it belongs. */
static bool search(const struct catalog *catalog, enum file_kind kind, uint64_t number, size_t *at)
{
	size_t low = 0, high = catalog->file_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct file_identity *file = catalog_file_identity(&catalog->files[middle]);

		if (file->kind == kind && file->number == number) {
			*at = middle;
			return true;
		}
		if (file->kind < kind || (file->kind == kind && file->number < number))
			low = middle + 1;
		else
			high = middle;
	}
	*at = low;
	return false;
}

const struct catalog_file *catalog_find(const struct catalog *catalog, enum file_kind kind,
					uint64_t number)
{
	size_t at;

	return search(catalog, kind, number, &at) ? &catalog->files[at] : NULL;
}

static int add_file(struct catalog *catalog, struct edit_field *field)
{
	struct catalog_file file = { .field = *field };
	const struct file_identity *identity = catalog_file_identity(&file);
	size_t at;

	if (search(catalog, identity->kind, identity->number, &at) ||
	    (field->tag == FIELD_TABLE && field->table.tree >= catalog->tree_count))
		return -EUCLEAN;
	if (ARRAY_RESERVE(catalog->files, catalog->file_capacity, catalog->file_count + 1) < 0)
		return -ENOMEM;

	if (field->tag == FIELD_TABLE) {
		struct table_summary *summary = &file.field.table.summary;

		file.keys = malloc(summary->start.size + summary->end.size + 1);
		if (!file.keys)
			return -ENOMEM;
		table_summary_move_keys(summary, file.keys);
	} else {
		field->values.members = NULL;
	}

	memmove(catalog->files + at + 1, catalog->files + at,
		(catalog->file_count++ - at) * sizeof(file));
	catalog->files[at] = file;
	return 0;
}

static int remove_file(struct catalog *catalog, const struct file_identity *identity)
{
	size_t at;

	if (!search(catalog, identity->kind, identity->number, &at))
		return -EUCLEAN;

	file_release(&catalog->files[at]);
	memmove(catalog->files + at, catalog->files + at + 1,
		(--catalog->file_count - at) * sizeof(*catalog->files));
	return 0;
}

static int add_snapshot(struct catalog *catalog, const struct lsm_snapshot_info *snapshot)
{
	size_t count = catalog->snapshot_count;

	if (count > 0 && (snapshot->id <= catalog->snapshots[count - 1].id ||
			  snapshot->sequence < catalog->snapshots[count - 1].sequence))
		return -EUCLEAN;
	if (ARRAY_RESERVE(catalog->snapshots, catalog->snapshot_capacity, count + 1) < 0)
		return -ENOMEM;

	catalog->snapshots[catalog->snapshot_count++] = *snapshot;
	return 0;
}

static int amend_snapshot(struct catalog *catalog, const struct lsm_snapshot_info *amended)
{
	for (size_t at = 0; at < catalog->snapshot_count; at++) {
		struct lsm_snapshot_info *snapshot = &catalog->snapshots[at];

		if (snapshot->id == amended->id && snapshot->sequence == amended->sequence) {
			*snapshot = *amended;
			return 0;
		}
	}
	return -EUCLEAN;
}

static int drop_snapshot(struct catalog *catalog, uint64_t id)
{
	for (size_t at = 0; at < catalog->snapshot_count; at++) {
		if (catalog->snapshots[at].id == id) {
			memmove(catalog->snapshots + at, catalog->snapshots + at + 1,
				(--catalog->snapshot_count - at) * sizeof(*catalog->snapshots));
			return 0;
		}
	}
	return -EUCLEAN;
}

static int put_loss(struct catalog *catalog, struct slice encoded)
{
	CLEANUP(loss_unrefp) struct loss *loss = NULL;
	int r = loss_decode(encoded, &loss);

	if (r < 0)
		return r;
	return loss->table.tree < catalog->tree_count ? loss_list_put(&catalog->losses, loss)
						      : -EUCLEAN;
}

/* A new tree comes next in order; a known one may gain a merge operator. */
static int set_tree(struct catalog *catalog, const struct edit_field *field)
{
	struct tree_names *tree = &catalog->trees[field->tree.number];

	if (field->tree.number > catalog->tree_count)
		return -EUCLEAN;

	memset(tree, 0, sizeof(*tree));
	slice_copy_to(field->tree.name, tree->name);
	slice_copy_to(field->tree.merge, tree->merge);
	catalog->tree_count = MAX(catalog->tree_count, field->tree.number + 1);
	return 0;
}

static int apply_field(struct catalog *catalog, struct edit_field *field, struct lsm_error *error)
{
	switch (field->tag) {
	case FIELD_NOTE:
		return 0;
	case FIELD_FEATURE:
		return features_add(&catalog->features, field, error);
	case FIELD_TREE:
		return set_tree(catalog, field);
	case FIELD_COUNTERS:
		catalog->counters = field->counters;
		return 0;
	case FIELD_TABLE:
	case FIELD_VALUES:
		return add_file(catalog, field);
	case FIELD_REMOVE:
		return remove_file(catalog, &field->removed);
	case FIELD_SNAPSHOT:
		return add_snapshot(catalog, &field->snapshot);
	case FIELD_AMEND_SNAPSHOT:
		return amend_snapshot(catalog, &field->snapshot);
	case FIELD_DROP_SNAPSHOT:
		return drop_snapshot(catalog, field->snapshot.id);
	case FIELD_LOSS:
		return put_loss(catalog, field->loss);
	case FIELD_END_LOSS:
		return loss_list_remove(&catalog->losses, field->ended_loss) ? 0 : -EUCLEAN;
	}
	return 0; /* a later release's */
}

int catalog_apply(struct catalog *catalog, struct slice edit, struct lsm_error *error)
{
	struct decoder d = { .rest = edit };
	struct edit_field field;
	int r;

	while ((r = edit_field_decode(&d, &field)) > 0) {
		r = apply_field(catalog, &field, error);
		edit_field_release(&field);
		if (r < 0)
			return r;
	}
	if (r == 0 && (catalog->tree_count == 0 || catalog->counters.replay_segment == 0))
		return -EUCLEAN;
	return r;
}
