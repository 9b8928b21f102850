#include "support/storage/memory_directory.h"

#include "format/checksum_private.h"

static void entries_release(struct memory_entries *entries)
{
	for (size_t i = 0; i < entries->count; i++)
		memory_inode_unref(entries->items[i].inode);
	free(entries->items);
	*entries = (struct memory_entries){ 0 };
}

static int entries_make_room(struct memory_entries *entries, size_t extra)
{
	return ARRAY_RESERVE(entries->items, entries->capacity, entries->count + extra);
}

/* There must be room. */
static void entries_insert(struct memory_entries *entries, size_t at,
			   const struct memory_entry *entry)
{
	memmove(entries->items + at + 1, entries->items + at,
		(entries->count++ - at) * sizeof(*entry));
	entries->items[at] = *entry;
	memory_inode_ref(entry->inode);
}

static void entries_erase(struct memory_entries *entries, size_t at)
{
	memory_inode_unref(entries->items[at].inode);
	memmove(entries->items + at, entries->items + at + 1,
		(--entries->count - at) * sizeof(*entries->items));
}

static int entries_clone(const struct memory_entries *entries, struct memory_entries *ret)
{
	if (entries_make_room(ret, entries->count) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < entries->count; i++)
		entries_insert(ret, i, &entries->items[i]);
	return 0;
}

/* Sets `at` to where the name is, or belongs. */
static struct memory_inode *search(const struct memory_entries *names, const char *name, size_t *at)
{
	size_t end = names->count;

	for (*at = 0; *at < end;) {
		size_t middle = *at + (end - *at) / 2;
		int order = strcmp(name, names->items[middle].to.text);

		if (order == 0) {
			*at = middle;
			return names->items[middle].inode;
		}
		if (order < 0)
			end = middle;
		else
			*at = middle + 1;
	}
	return NULL;
}

/* There must be room for one more name. After a crash, `from` may not name the file. */
static void apply(struct memory_entries *names, const struct memory_entry *change)
{
	size_t at;

	if (search(names, change->from.text, &at) == change->inode)
		entries_erase(names, at);
	if (change->to.text[0] == '\0')
		return;

	if (search(names, change->to.text, &at))
		entries_erase(names, at);
	entries_insert(names, at, change);
}

static int make_change(const char *from, const char *to, struct memory_inode *inode,
		       struct memory_entry *ret)
{
	if (strlen(from) > MEMORY_NAME_MAX || strlen(to) > MEMORY_NAME_MAX)
		return -ENAMETOOLONG;

	*ret = (struct memory_entry){ .inode = inode };
	slice_copy_to(slice_of_string(from), ret->from.text);
	slice_copy_to(slice_of_string(to), ret->to.text);
	return 0;
}

void memory_directory_release(struct memory_directory *directory)
{
	entries_release(&directory->current);
	entries_release(&directory->durable);
	entries_release(&directory->unsynced);
}

struct memory_inode *memory_directory_find(const struct memory_directory *directory,
					   const char *name)
{
	size_t at;

	return search(&directory->current, name, &at);
}

int memory_directory_change(struct memory_directory *directory, const char *from, const char *to,
			    struct memory_inode *inode)
{
	struct memory_entry change;
	int r;

	r = make_change(from, to, inode, &change);
	if (r < 0)
		return r;
	if (entries_make_room(&directory->unsynced, 1) < 0 ||
	    entries_make_room(&directory->current, 1) < 0)
		return -ENOMEM;

	entries_insert(&directory->unsynced, directory->unsynced.count, &change);
	apply(&directory->current, &change);
	return 0;
}

int memory_directory_sync(struct memory_directory *directory, size_t count)
{
	if (entries_make_room(&directory->durable, count) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++)
		apply(&directory->durable, &directory->unsynced.items[i]);
	while (count > 0)
		entries_erase(&directory->unsynced, --count);
	return 0;
}

int memory_directory_plant(struct memory_directory *directory, const char *name,
			   struct memory_inode *inode)
{
	struct memory_entry change;
	int r;

	r = make_change("", name, inode, &change);
	if (r < 0)
		return r;
	if (entries_make_room(&directory->durable, 1) < 0 ||
	    entries_make_room(&directory->current, 1) < 0)
		return -ENOMEM;

	/* An earlier change must not take the name back when it is synced. */
	for (size_t i = 0; i < directory->unsynced.count; i++)
		if (strcmp(directory->unsynced.items[i].to.text, name) == 0)
			directory->unsynced.items[i].to.text[0] = '\0';

	apply(&directory->current, &change);
	apply(&directory->durable, &change);
	return 0;
}

/* ---- Crashes ---- */

static int choose_names(const struct memory_directory *directory, enum memory_crash crash,
			uint64_t seed, struct memory_entries *names)
{
	if (entries_clone(&directory->durable, names) < 0 ||
	    entries_make_room(names, directory->unsynced.count) < 0)
		return -ENOMEM;

	for (size_t i = 0; crash != CRASH_DROP_ALL && i < directory->unsynced.count; i++) {
		const struct memory_entry *change = &directory->unsynced.items[i];
		size_t at;

		if (crash == CRASH_RANDOM && checksum_bind(seed, 0, i) % 2 == 0)
			continue;
		/* A create cannot outlive the change that made its name free. */
		if (change->from.text[0] != '\0' || !search(names, change->to.text, &at))
			apply(names, change);
	}
	return 0;
}

/* The files met so far and their images, so that a file with several entries has one image. */
struct imaging {
	enum memory_crash crash;
	uint64_t seed;
	struct image_pair {
		const struct memory_inode *original;
		struct memory_inode *image; /* borrowed from an entry */
	} * pairs;
	size_t count, capacity;
};

static struct memory_inode *image_of(struct imaging *imaging, struct memory_inode *inode)
{
	struct memory_inode *image;

	for (size_t i = 0; i < imaging->count; i++)
		if (imaging->pairs[i].original == inode)
			return memory_inode_ref(imaging->pairs[i].image);

	if (ARRAY_RESERVE(imaging->pairs, imaging->capacity, imaging->count + 1) < 0)
		return NULL;

	image = memory_inode_crash(inode, imaging->crash,
				   checksum_bind(imaging->seed, 1, imaging->count));
	if (image)
		imaging->pairs[imaging->count++] = (struct image_pair){ inode, image };
	return image;
}

static int image_entries(struct imaging *imaging, const struct memory_entries *entries,
			 struct memory_entries *ret)
{
	if (entries_make_room(ret, entries->count) < 0)
		return -ENOMEM;

	for (size_t i = 0; i < entries->count; i++) {
		struct memory_entry entry = entries->items[i];

		entry.inode = image_of(imaging, entry.inode);
		if (!entry.inode)
			return -ENOMEM;
		ret->items[ret->count++] = entry;
	}
	return 0;
}

int memory_directory_crash(const struct memory_directory *directory, enum memory_crash crash,
			   uint64_t seed, struct memory_directory *image)
{
	CLEANUP(entries_release) struct memory_entries names = { 0 };
	struct imaging imaging = { .crash = crash, .seed = seed };
	int r;

	if (crash == CRASH_PROCESS) {
		r = image_entries(&imaging, &directory->current, &image->current);
		if (r == 0)
			r = image_entries(&imaging, &directory->durable, &image->durable);
		if (r == 0)
			r = image_entries(&imaging, &directory->unsynced, &image->unsynced);
	} else {
		r = choose_names(directory, crash, seed, &names);
		if (r == 0)
			r = image_entries(&imaging, &names, &image->current);
		if (r == 0)
			r = entries_clone(&image->current, &image->durable);
	}
	free(imaging.pairs);
	return r;
}
