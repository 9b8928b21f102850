#include "gc/members.h"

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	return (a->segment > b->segment) - (a->segment < b->segment);
}

int members_list(struct value_file *const *files, size_t file_count, struct member **ret,
		 size_t *count)
{
	size_t capacity = 0;

	for (size_t i = 0; i < file_count; i++) {
		const struct value_file_info *info = &files[i]->info;

		if (ARRAY_RESERVE(*ret, capacity, *count + info->member_count) < 0)
			return -ENOMEM;
		for (size_t m = 0; m < info->member_count; m++)
			(*ret)[(*count)++] = (struct member){ info->members[m].segment, i };
	}
	if (*count > 0)
		qsort(*ret, *count, sizeof(**ret), compare_members);
	return 0;
}
