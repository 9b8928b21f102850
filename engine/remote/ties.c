#include "remote/ties.h"
#include "remote/whole_file.h"

#include <stdio.h>

#define TIES_SIZE_MAX (16 * MIB)
#define TIES_MAX 1024

void ties_release(struct ties *ties)
{
	free(ties->items);
	*ties = (struct ties){ 0 };
}

int ties_encode(const struct ties *ties, struct buffer *out)
{
	envelope_begin(TIES_MAGIC, out);
	encode_id(out, &ties->store);
	encode_varint(out, ties->count);
	for (size_t t = 0; t < ties->count; t++) {
		const struct tie *tie = &ties->items[t];

		encode_id(out, &tie->remote);
		encode_bytes(out, slice_of_string(tie->url));
		encode_bytes(out, slice_of_string(tie->settings));
		encode_varint(out, tie->kept_seq);
		encode_varint(out, tie->commit_count);
		for (size_t i = 0; i < tie->commit_count; i++)
			encode_id(out, &tie->commits[i]);
	}
	return envelope_end(out);
}

static void decode_text(struct decoder *d, char text[LSM_SETTINGS_MAX + 1])
{
	struct slice bytes = decode_raw(d, decode_bounded(d, LSM_SETTINGS_MAX));

	slice_copy_to(bytes, text);
	text[bytes.size] = '\0';
}

int ties_decode(struct slice in, struct ties *ret)
{
	struct decoder d;
	size_t count;
	int r = envelope_open(in, TIES_MAGIC, &d);

	if (r != 0)
		return r;

	ret->store = decode_id(&d);
	count = (size_t)decode_bounded(&d, TIES_MAX);
	while (ret->count < count && !d.failed) {
		struct tie *tie;

		if (ARRAY_RESERVE(ret->items, ret->capacity, ret->count + 1) < 0)
			return -ENOMEM;
		tie = &ret->items[ret->count++];
		tie->remote = decode_id(&d);
		decode_text(&d, tie->url);
		decode_text(&d, tie->settings);
		tie->kept_seq = decode_varint(&d);
		tie->commit_count = (size_t)decode_bounded(&d, TIE_COMMITS_MAX);
		for (size_t i = 0; i < tie->commit_count; i++)
			tie->commits[i] = decode_id(&d);
	}
	return d.failed ? -EUCLEAN : 0;
}

int ties_load(struct lsm_storage *storage, struct ties *ret)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = whole_file_read(storage, TIES_NAME, TIES_SIZE_MAX, &bytes);

	if (r == 0)
		r = ties_decode(buffer_slice(&bytes), ret);
	if (r != 0)
		ties_release(ret);
	return r == -ENOENT || r == -EUCLEAN ? 0 : r;
}

int ties_save(struct context *context, const struct ties *ties)
{
	CLEANUP(buffer_release) struct buffer bytes = { 0 };
	int r = ties_encode(ties, &bytes);

	if (r == 0)
		r = whole_file_replace(context->storage, context->space, TIES_NAME,
				       buffer_slice(&bytes));
	return r ?: context_sync_directory(context);
}

struct tie *ties_find(const struct ties *ties, const struct file_id *remote)
{
	for (size_t i = 0; i < ties->count; i++)
		if (file_id_equal(&ties->items[i].remote, remote))
			return &ties->items[i];
	return NULL;
}

struct tie *ties_find_place(const struct ties *ties, const char *url, const char *settings)
{
	for (size_t i = 0; i < ties->count; i++)
		if (strcmp(ties->items[i].url, url) == 0 &&
		    (!settings || strcmp(ties->items[i].settings, settings) == 0))
			return &ties->items[i];
	return NULL;
}

int ties_use(struct ties *ties, const struct file_id *remote, const char *url, const char *settings)
{
	const struct tie *known = ties_find(ties, remote);
	struct tie tie = { .remote = *remote, .kept_seq = UINT64_MAX };
	size_t before = known ? (size_t)(known - ties->items) : ties->count;

	if (known)
		tie = *known;
	else if (ties->count == TIES_MAX)
		return -E2BIG;
	if (ARRAY_RESERVE(ties->items, ties->capacity, ties->count + 1) < 0)
		return -ENOMEM;

	if (settings || strcmp(tie.url, url) != 0)
		snprintf(tie.settings, sizeof(tie.settings), "%s", settings ?: url);
	snprintf(tie.url, sizeof(tie.url), "%s", url);
	memmove(ties->items + 1, ties->items, before * sizeof(tie));
	ties->items[0] = tie;
	ties->count += !known;
	return 0;
}

static size_t commit_position(const struct tie *tie, const struct file_id *commit)
{
	size_t at = 0;

	while (at < tie->commit_count && !file_id_equal(&tie->commits[at], commit))
		at++;
	return at;
}

bool tie_has_commit(const struct tie *tie, const struct file_id *commit)
{
	return commit_position(tie, commit) < tie->commit_count;
}

void tie_add_commit(struct tie *tie, const struct file_id *commit)
{
	size_t at = commit_position(tie, commit);

	if (at == TIE_COMMITS_MAX)
		at--;
	else if (at == tie->commit_count)
		tie->commit_count++;
	memmove(tie->commits + 1, tie->commits, at * sizeof(*commit));
	tie->commits[0] = *commit;
}

int ties_note_undoing(struct context *context, uint64_t seq)
{
	CLEANUP(ties_release) struct ties ties = { 0 };
	bool changed = false;
	int r = ties_load(context->storage, &ties);

	for (size_t i = 0; i < ties.count; i++) {
		changed |= seq < ties.items[i].kept_seq;
		ties.items[i].kept_seq = MIN(ties.items[i].kept_seq, seq);
	}
	return r == 0 && changed ? ties_save(context, &ties) : r;
}
