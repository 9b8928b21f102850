#include "lsmctl/origin.h"

#include <inttypes.h>

static int take(void *context, const struct fs_record *record)
{
	struct origin *origin = context;

	*origin = (struct origin){ record->numbers[0], record->numbers[1], record->numbers[2],
				   .snapshot_ns = record->numbers[3] };
	snprintf(origin->snapshot, sizeof(origin->snapshot), "%s", record->words[0]);
	snprintf(origin->failure.message, sizeof(origin->failure.message), "%s", record->words[1]);
	return 0;
}

int origin_fetch(const struct target *target, struct origin *ret)
{
	struct call call = {
		.request.command = FS_COMMAND_ORIGIN,
		.doing = "say what it shows",
		.is_optional = true,
		.on_record = take,
		.context = ret,
	};

	return target->mount->read_only ? target_call(target, &call) : 0;
}

void origin_print(const struct origin *origin)
{
	if (origin->snapshot_ns != 0)
		printf("snapshot     %s, taken %s\n", escape(origin->snapshot).text,
		       time_format(origin->snapshot_ns).text);
	if (origin->pushed_ns != 0)
		printf("push         of %s, up to write %" PRIu64 "\n",
		       time_format(origin->pushed_ns).text, origin->sequence);
	if (origin->checked_ns != 0)
		printf("following    that was the newest at %s\n",
		       time_format(origin->checked_ns).text);
	if (origin->checked_ns != 0 && origin->failure.message[0])
		printf("failing      %s\n", escape(origin->failure.message).text);
}

static json_t *push_json(const struct origin *origin)
{
	const char *failure = origin->failure.message;

	return json_pack("{sI sI so so}", "sequence", (json_int_t)origin->sequence, "time_ns",
			 (json_int_t)origin->pushed_ns, "checked_ns",
			 json_if_known(origin->checked_ns != 0, (json_int_t)origin->checked_ns),
			 "failure", json_of_optional(failure));
}

static json_t *snapshot_json(const struct origin *origin)
{
	return json_pack("{so sI}", "name", json_of_name(origin->snapshot), "created_ns",
			 (json_int_t)origin->snapshot_ns);
}

int origin_print_json(const struct origin *origin, json_t *object)
{
	if ((origin->pushed_ns == 0 ||
	     json_object_set_new(object, "push", push_json(origin)) == 0) &&
	    (origin->snapshot_ns == 0 ||
	     json_object_set_new(object, "snapshot", snapshot_json(origin)) == 0))
		return print_json(object);

	json_decref(object);
	return -ENOMEM;
}

int origin_print_alone(const struct origin *origin, const struct target *target, bool json)
{
	const char *path = target->path, *store = target->mount->store;

	if (!json) {
		printf("path         %s\n", escape(path).text);
		printf("store        %s\n", escape(store).text);
		origin_print(origin);
		return 0;
	}
	return origin_print_json(origin, json_pack("{so so}", "path", json_of_name(path), "store",
						   json_of_name(store))) < 0
		       ? fail(-ENOMEM, "out of memory")
		       : 0;
}
