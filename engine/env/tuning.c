#include "env/env.h"

int tuning_publish(struct env *env, const struct lsm_options *options, uint64_t local_size)
{
	struct host_space host;
	struct tuning *tuning;
	int r = storage_space(env->storage, &host);

	if (r < 0)
		return r;

	tuning = malloc(sizeof(*tuning));
	if (!tuning)
		return -ENOMEM;

	*tuning = (struct tuning){ *options, options->memtable_size, options->segment_size,
				   options->table_size, env->tuning };
	options_scale(&tuning->options,
		      MIN(options->capacity ?: UINT64_MAX, host.total ?: UINT64_MAX));
	options_scale(&tuning->options, local_size ?: UINT64_MAX);
	env->tuning = tuning;
	return 0;
}

struct lsm_options tuning_given(const struct env *env)
{
	const struct tuning *tuning = env->tuning;
	struct lsm_options options = tuning->options;

	options.memtable_size = tuning->memtable_size;
	options.segment_size = tuning->segment_size;
	options.table_size = tuning->table_size;
	return options;
}

void tuning_free(struct env *env)
{
	for (struct tuning *tuning = env->tuning, *older; tuning; tuning = older) {
		older = tuning->older;
		free(tuning);
	}
}
