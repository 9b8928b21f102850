/* Lists a directory a few entries at a time, while requests change it. */
#include "fs/sim/sim.h"

#include <inttypes.h>

struct round {
	struct sim *sim;
	const struct model_node *directory;
	unsigned room, taken;
};

static bool has_stayed(const struct round *round, unsigned name)
{
	return round->directory->entries[name] != 0 &&
	       round->directory->changed_at[name] <= round->sim->listing.started_ns;
}

static void check_entry(struct round *round, const struct fs_dirent *entry, unsigned name)
{
	struct sim *sim = round->sim;
	struct model_node *node = model_find(sim->model, entry->ino);
	struct lsm_error why;

	if (name == MODEL_NAMES || !node || round->directory->entries[name] != entry->ino ||
	    node_type(node) != entry->type) {
		sim_fail(sim, "readdir makes up an entry for inode %" PRIu64, entry->ino);
		return;
	}
	if (sim->listing.seen[name] && has_stayed(round, name))
		sim_fail(sim, "readdir gives name %u twice", name);
	sim->listing.seen[name] = true;

	if (entry->attr && !model_attr_equal(&node->attr, entry->attr, &why))
		sim_fail(sim, "readdir: %s", why.message);
	node->holds += entry->attr != NULL;
}

static bool take_entry(void *context, const struct fs_dirent *entry)
{
	struct round *round = context;

	if (round->taken == round->room)
		return false;

	round->taken++;
	round->sim->listing.cookie = entry->cookie;
	if (strcmp(entry->name, ".") != 0 && strcmp(entry->name, "..") != 0)
		check_entry(round, entry, model_name_number(entry->name));
	return true;
}

static const struct model_node *directory_to_list(struct sim *sim)
{
	const struct model_node *node = model_find(sim->model, sim->listing.ino);

	if (node)
		return node;

	node = sim->model->nodes[random_below(&sim->random, sim->model->count)];
	if (node_type(node) != S_IFDIR)
		node = model_find(sim->model, FS_ROOT_INO);
	sim->listing = (struct listing){ .ino = node_ino(node), .started_ns = sim->realtime_ns };
	return node;
}

static void finish_listing(struct round *round)
{
	struct sim *sim = round->sim;

	for (unsigned name = 0; name < MODEL_NAMES; name++)
		if (has_stayed(round, name) && !sim->listing.seen[name])
			sim_fail(sim, "readdir leaves out name %u", name);
	sim->listing.ino = 0;
	sim->outcome->listings++;
}

void sim_list_some(struct sim *sim)
{
	struct round round = { .sim = sim, .room = 1 + (unsigned)random_below(&sim->random, 6) };
	bool plus = random_one_in(&sim->random, 4);
	int r;

	if (!sim_is_working(sim))
		return;

	round.directory = directory_to_list(sim);
	sim_enter(sim, ACTIVITY_REQUEST);
	r = (plus ? fs_readdir_plus : fs_readdir)(sim->fs, sim->listing.ino, sim->listing.cookie,
						  take_entry, &round);
	sim_leave(sim);
	sim_judge_crashes(sim);

	if (r < 0 && !sim_excuses(sim, r))
		sim_fail(sim, "readdir fails: %s", strerror(-r));
	else if (r == 0 && round.taken == 0)
		finish_listing(&round);
}
