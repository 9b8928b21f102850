#include "log/witness.h"

#include "format/entry.h"
#include "format/seal.h"
#include "format/value_ref.h"

#include <inttypes.h>
#include <stdio.h>

#define PREFIX "SYNCED"

struct witness_name {
	char text[sizeof(PREFIX) + 3 * sizeof(".0123456789abcdef")];
};

static struct witness_name name_of(const struct witness *witness)
{
	struct witness_name name;

	snprintf(name.text, sizeof(name.text), PREFIX ".%" PRIx64 ".%" PRIx64 ".%" PRIx64,
		 witness->store, witness->address, witness->seq);
	return name;
}

bool witness_parse(const char *name, struct witness *ret)
{
	struct witness witness = { 0 };
	uint64_t *fields[] = { &witness.store, &witness.address, &witness.seq };
	char *dot = strchr(name, '.');

	for (size_t i = 0; i < ARRAY_SIZE(fields) && dot && *dot == '.'; i++)
		*fields[i] = strtoull(dot + 1, &dot, 16);
	if (strcmp(name, name_of(&witness).text) != 0 || address_segment(witness.address) == 0 ||
	    address_segment(witness.address) == UINT32_MAX || witness.seq >= SEQ_MAX)
		return false;

	*ret = witness;
	return true;
}

void witness_advance(struct witness *witness, const struct env *env, uint64_t address, uint64_t seq)
{
	CLEANUP(file_closep) struct file *file = NULL;
	struct witness next = { file_id_salt(&env->store), address, seq };
	struct witness_name name = name_of(&next);
	int r = -ENOENT;

	if (address_segment(address) <= address_segment(witness->address))
		return;

	if (witness->address > 0)
		r = storage_rename(env->storage, name_of(witness).text, name.text);
	if (r == -ENOENT)
		r = storage_open(env->storage, name.text, OPEN_CREATE, &file);
	if (r == 0)
		*witness = next;
	else
		env_warn(env, "cannot make %s: %s; the next log segment tries again", name.text,
			 lsm_strerror(r));
}

void witness_remove(struct witness *witness, const struct env *env)
{
	struct witness_name name = name_of(witness);
	int r = witness->address > 0 ? storage_remove(env->storage, name.text) : 0;

	if (r < 0 && r != -ENOENT)
		env_warn(env, "cannot remove %s: %s", name.text, lsm_strerror(r));
	else
		*witness = (struct witness){ 0 };
}
