#include "env/health.h"

#include "env/env.h"
#include "env/suffixed.h"
#include "env/whole_file.h"

#include <inttypes.h>
#include <stdio.h>

#define TABLE_PARITY_PERCENT 5

struct file_name parity_name_of(enum file_kind kind, uint64_t number)
{
	struct file_name name = file_name_of(kind, number);
	size_t size = strlen(name.text);

	snprintf(name.text + size, sizeof(name.text) - size, PARITY_SUFFIX);
	return name;
}

bool parity_name_parse(const char *name, enum file_kind *kind, uint64_t *number)
{
	return suffixed_name_parse(name, PARITY_SUFFIX, kind, number) && *kind != FILE_MANIFEST;
}

static struct file_name healing_name_of(uint64_t number)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "HEALING.%" PRIu64, number);
	return name;
}

struct file_name healing_name_next(struct store_health *health)
{
	return healing_name_of(++health->healing_names);
}

bool is_healing_name(const char *name)
{
	const char *dot = strchr(name, '.');

	return dot && strcmp(name, healing_name_of(strtoull(dot + 1, NULL, 10)).text) == 0;
}

unsigned parity_percent_for(const struct env *env, enum file_kind kind)
{
	uint64_t option = env_tuned(env)->parity;
	unsigned percent = option <= LSM_PARITY_MAX ? (unsigned)option : 0;

	if (kind != FILE_TABLE || option == LSM_PARITY_NONE)
		return percent;
	return MAX(percent, TABLE_PARITY_PERCENT);
}

bool health_has_work(const struct store_health *health)
{
	uint64_t retry_ns = health->retry_ns;

	return health->work_due || (retry_ns > 0 && env_now_ns(health->env) >= retry_ns);
}

void health_note_sealed(struct store_health *health)
{
	if (parity_percent_for(health->env, FILE_SEGMENT) > 0)
		health->work_due = true;
}

void store_file_count_parity(struct store_file *file, uint64_t size)
{
	uint64_t old = atomic_exchange(&store_file_health(file)->parity_size, size);
	struct space *space = file_set_space(store_file_set(file));

	store_health_of(file)->parity_bytes += size - old;
	if (size > old)
		space_add(space, size - old);
	else if (size < old)
		space_subtract(space, old - size);
}

int store_file_remove_parity(struct store_file *file)
{
	const struct file_identity *identity = store_file_identity(file);
	int r;

	if (store_file_health(file)->parity_size == 0)
		return 0;

	r = whole_file_remove(store_file_storage(file),
			      parity_name_of(identity->kind, identity->number).text);
	if (r < 0)
		return r;

	store_file_health(file)->parity = PARITY_ABSENT;
	store_file_count_parity(file, 0);
	return 0;
}
