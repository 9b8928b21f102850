#include "version/features.h"

#include "env/env.h"

#include <ctype.h>

void features_release(struct features *features)
{
	buffer_release(&features->items);
}

static void make_printable(struct slice name, char out[LSM_NAME_MAX + 1])
{
	for (size_t i = 0; i < name.size; i++)
		out[i] = (char)(isprint(name.data[i]) ? name.data[i] : '?');
	out[name.size] = '\0';
}

static bool is_kept(const struct features *features, const struct edit_field *field)
{
	struct decoder d = { .rest = buffer_slice(&features->items) };
	struct edit_field kept;

	while (edit_field_decode(&d, &kept) > 0)
		if (kept.feature.class == field->feature.class &&
		    slice_equal(kept.feature.name, field->feature.name) &&
		    slice_equal(kept.feature.data, field->feature.data))
			return true;
	return false;
}

int features_add(struct features *features, const struct edit_field *field, struct lsm_error *error)
{
	char name[LSM_NAME_MAX + 1];

	if (slice_equal(field->feature.name, slice_of_string(FEATURE_LOSSES)))
		return 0;
	if (field->feature.class == FEATURE_REQUIRED) {
		make_printable(field->feature.name, name);
		return error_set(error, -EPROTONOSUPPORT,
				 "the store needs the feature \"%s\", which this release does not "
				 "have; use a newer one",
				 name);
	}
	if (field->feature.class == FEATURE_READ_ONLY) {
		make_printable(field->feature.name, features->forbidder);
		features->forbid_writing = true;
	}
	if (!is_kept(features, field))
		edit_field_encode(field, &features->items);
	return buffer_status(&features->items);
}

int features_check_writing(const struct features *features, struct lsm_error *error)
{
	if (!features->forbid_writing)
		return 0;
	return error_set(error, -EPROTONOSUPPORT,
			 "the store has the feature \"%s\", with which this release can only read "
			 "it; mount it read-only, or use a newer release",
			 features->forbidder);
}
