#include "backup/fetch/kept.h"

#include "env/whole_file.h"
#include "format/envelope.h"
#include "lsm_fetch.h"
#include "table/table.h"

#define KEPT_NAME "FETCHED"
#define KEPT_MAGIC "LSMFSFET"
#define KEPT_SIZE_MAX (256 * MIB)
#define KEEP_NS (NS_PER_S * 3600 * 24 * LSM_FETCH_KEEP_DAYS)

void kept_release(struct kept_set *set)
{
	free(set->items);
	*set = (struct kept_set){ 0 };
}

/* Of the first item at or after the segment. */
static size_t position_of(const struct kept_set *set, uint64_t segment)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (set->items[middle].segment < segment)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int kept_put(struct kept_set *set, uint64_t segment, uint64_t time_ns)
{
	size_t at = position_of(set, segment);

	if (at == set->count || set->items[at].segment != segment) {
		if (ARRAY_RESERVE(set->items, set->capacity, set->count + 1) < 0)
			return -ENOMEM;
		memmove(set->items + at + 1, set->items + at,
			(set->count++ - at) * sizeof(*set->items));
	}
	set->items[at] = (struct kept_segment){ segment, time_ns };
	return 0;
}

uint64_t kept_time_of(const struct kept_set *set, const struct value_file_info *file)
{
	uint64_t latest = 0;

	for (size_t i = 0; i < file->member_count; i++) {
		size_t at = position_of(set, file->members[i].segment);

		if (at < set->count && set->items[at].segment == file->members[i].segment)
			latest = MAX(latest, set->items[at].time_ns);
	}
	return latest;
}

int kept_load(struct env *env, struct kept_set *ret)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	uint64_t expired_ns = minus_or_zero(env_realtime_ns(env), KEEP_NS);
	struct decoder d;
	int r = whole_file_read(env->storage, KEPT_NAME, KEPT_SIZE_MAX, &bytes)
			?: envelope_open(buffer_slice(&bytes), KEPT_MAGIC, &d);

	if (r != 0)
		return r == -ENOENT || r == -EPROTONOSUPPORT || error_is_damage(r) ? 0 : r;

	for (uint64_t left = decode_varint(&d); left > 0 && !d.failed && r == 0; left--) {
		uint64_t segment = decode_varint(&d), time_ns = decode_bounded(&d, INT64_MAX);

		if (!d.failed && time_ns > expired_ns)
			r = kept_put(ret, segment, time_ns);
	}
	return r;
}

static int save(struct env *env, const struct kept_set *set)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r;

	envelope_begin(KEPT_MAGIC, &bytes);
	encode_varint(&bytes, set->count);
	for (size_t i = 0; i < set->count; i++) {
		encode_varint(&bytes, set->items[i].segment);
		encode_varint(&bytes, set->items[i].time_ns);
	}
	r = envelope_end(&bytes)
		    ?: whole_file_replace(env->storage, NULL, KEPT_NAME, buffer_slice(&bytes));
	return r ?: env_sync_directory(env);
}

int kept_extend(struct env *env, const struct kept_set *wanted)
{
	CLEANUP(kept_release) struct kept_set set = { 0 };
	uint64_t time_ns = env_realtime_ns(env);
	int r = kept_load(env, &set);

	/* The clock may have gone back. */
	for (size_t i = 0; i < set.count; i++)
		time_ns = MAX(time_ns, set.items[i].time_ns + 1);
	for (size_t i = 0; i < wanted->count && r == 0; i++)
		r = kept_put(&set, wanted->items[i].segment, time_ns);
	return r ?: save(env, &set);
}
