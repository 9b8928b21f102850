/* The commands keys and path. */
#include "base/escape.h"
#include "lsmdump/commands.h"

DEFINE_CLEANUP(struct lsm_iter, lsm_iter_free)

struct listing {
	const struct store *store;
	struct printer *printer;
	bool versions;
};

static int show_key(const struct listing *listing, unsigned tree, struct lsm_iter *iter)
{
	const struct lsm_inspector inspector = printer_inspector(listing->printer);
	struct lsm_field key = lsm_key("key", tree, NULL, 0);
	int loaded = listing->printer->hex && !listing->versions ? lsm_iter_load(iter) : 0, r;
	const struct lsm_value *value = lsm_iter_value(iter);

	key.data = lsm_iter_key(iter, &key.size);
	r = printer_take(
		listing->printer,
		LSM_FACT(0, "key", lsm_number("tree", tree), key, lsm_number("size", value->size),
			 lsm_if(value->data,
				lsm_bytes("value", LSM_FIELD_VALUE, value->data, value->size))));
	if (r == 0 && loaded < 0)
		r = printer_take(listing->printer,
				 LSM_FACT(0, "damage", lsm_text("part", "value"),
					  lsm_text("cause", lsm_strerror(loaded)), key));
	if (r == 0 && listing->versions)
		r = lsm_inspect_key(listing->store->db, tree, key.data, key.size, &inspector);
	return MIN(r, 0);
}

static int show_damage(const struct listing *listing, unsigned tree, struct lsm_damage damage)
{
	return printer_take(listing->printer,
			    LSM_FACT(0, "damage", lsm_text("part", "keys"),
				     lsm_text("cause", lsm_strerror(-EUCLEAN)),
				     lsm_flag("recorded", damage.recorded),
				     lsm_number("tree", tree),
				     lsm_key("start", tree, damage.start, damage.start_size),
				     lsm_key("end", tree, damage.end, damage.end_size)));
}

static int show_keys(const struct listing *listing, unsigned tree, struct lsm_iter_options options)
{
	CLEANUP(lsm_iter_freep) struct lsm_iter *iter = NULL;
	int r;

	options.snapshot = listing->store->snapshot;
	options.bypass_cache = true;
	r = lsm_iter_new(listing->store->db, tree, &options, &iter);
	if (r < 0)
		return r;

	for (r = lsm_iter_first(iter); r > 0 || r == -EUCLEAN; r = lsm_iter_next(iter)) {
		r = r > 0 ? show_key(listing, tree, iter)
			  : show_damage(listing, tree, lsm_iter_damage(iter));
		if (r < 0)
			break;
	}
	return r;
}

static bool tree_is_wanted(struct lsm *db, unsigned tree, const char *wanted)
{
	return !wanted || strcmp(wanted, lsm_tree_name(db, tree)) == 0;
}

int command_keys(const struct store *store, const struct request *request, struct printer *printer)
{
	const struct listing listing = { store, printer, request->versions };
	const struct key_bounds *bounds = &request->bounds;
	const struct lsm_iter_options options = {
		.lower = bounds->from.data,
		.lower_size = bounds->from.size,
		.upper = bounds->has_to ? (const void *)bounds->to.data ?: "" : NULL,
		.upper_size = bounds->to.size,
		.prefix = bounds->prefix.data,
		.prefix_size = bounds->prefix.size,
	};
	bool found = false;
	int r = 0;

	for (unsigned tree = 0; tree < lsm_tree_count(store->db) && r == 0; tree++) {
		if (!tree_is_wanted(store->db, tree, request->tree))
			continue;

		found = true;
		r = printer_take(printer,
				 LSM_FACT(0, "tree", lsm_number("tree", tree),
					  lsm_text("name", lsm_tree_name(store->db, tree))));
		if (r == 0)
			r = show_keys(&listing, tree, options);
	}
	if (!found)
		return complain("there is no tree '%s'; `lsmdump levels` lists them",
				escape(request->tree).text);
	return status_of(store->path, r);
}

int command_path(const struct store *store, const struct request *request, struct printer *printer)
{
	const struct listing listing = { store, printer, .versions = true };
	struct fs_inode_prefix prefix;
	struct fs_resolved found;
	int r = store_resolve(store, request, &found);

	if (r != 0)
		return r;

	r = printer_take(printer, LSM_FACT(0, "path", lsm_text("path", request->path),
					   lsm_number("ino", found.ino)));
	if (r == 0 && found.entry_key_size > 0)
		r = show_keys(&listing, 0,
			      (struct lsm_iter_options){ .prefix = found.entry_key,
							 .prefix_size = found.entry_key_size });

	prefix = fs_inode_prefix(found.ino);
	for (unsigned tree = 0; tree < lsm_tree_count(store->db) && r == 0; tree++)
		r = show_keys(&listing, tree,
			      (struct lsm_iter_options){ .prefix = prefix.bytes,
							 .prefix_size = sizeof(prefix.bytes) });
	return status_of(store->path, r);
}
