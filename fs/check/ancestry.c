#include "check/ancestry.h"

#include "base/buffer.h"

void ancestry_release(struct ancestry *ancestry)
{
	free(ancestry->links);
}

int ancestry_add(struct ancestry *ancestry, struct parent_link link)
{
	struct parent_link *last =
		ancestry->count > 0 ? &ancestry->links[ancestry->count - 1] : NULL;

	if (last && last->ino == link.ino && last->parent == link.parent &&
	    last->end == link.first) {
		last->end = link.end;
		return 0;
	}
	if (ARRAY_RESERVE(ancestry->links, ancestry->capacity, ancestry->count + 1) < 0)
		return -ENOMEM;

	ancestry->links[ancestry->count++] = link;
	return 0;
}

static int compare_link(const void *key, const void *element)
{
	const struct parent_link *wanted = key, *link = element;

	if (wanted->ino != link->ino)
		return wanted->ino < link->ino ? -1 : 1;
	return (wanted->first >= link->end) - (wanted->first < link->first);
}

/* A cycle closes with its newest link. Of several as new, the first in the list finds it. */
bool ancestry_leads_to_cycle(struct ancestry *ancestry, size_t index)
{
	struct parent_link *start = &ancestry->links[index], *at = start;

	while (at && at->last_climb != index + 1) {
		struct parent_link wanted = { .ino = at->parent, .first = start->first };

		if (at < start && at->first == start->first)
			return false;

		at->last_climb = index + 1;
		at = bsearch(&wanted, ancestry->links, ancestry->count, sizeof(*at), compare_link);
	}
	return at;
}
