/*
 * Makes one call of the S3 client, for the tests that watch it from the server's side:
 *
 *   objects URL get NAME [SIZE_MAX] | read NAME OFFSET SIZE | put NAME SIZE [TAG|absent]
 *               | remove NAME | list PREFIX
 *
 * It prints the result, or else the error's name and its message.
 */
#include "s3.h"

#include <inttypes.h>
#include <stdio.h>

static size_t number(const char *text)
{
	return strtoul(text, NULL, 10);
}

static int print_object(void *context, const struct lsm_object_info *object)
{
	printf("%s %" PRIu64 "\n", object->name, object->size);
	return 0;
}

static int get(struct lsm_objects *objects, char **words, struct lsm_error *error)
{
	struct lsm_object_get get = { words[0], .size_max = words[1] ? number(words[1]) : GIB };
	int r = objects->ops->get(objects, &get, error);

	if (r == 0)
		fwrite(get.data, 1, get.size, stdout);
	free(get.data);
	return r;
}

static int read_range(struct lsm_objects *objects, char **words, struct lsm_error *error)
{
	size_t size = number(words[2]);
	CLEANUP(freep) char *data = malloc(size + 1);
	int r = objects->ops->read(objects, words[0], number(words[1]), data, size, error);

	if (r == 0)
		fwrite(data, 1, size, stdout);
	return r;
}

/* Writes the alphabet over and over. */
static int put(struct lsm_objects *objects, char **words, struct lsm_error *error)
{
	size_t size = number(words[1]);
	CLEANUP(freep) char *data = malloc(size + 1);
	struct lsm_object_put put = { words[0], data, .size = size };
	int r;

	if (!data)
		return -ENOMEM;

	for (size_t i = 0; i < size; i++)
		data[i] = (char)('a' + i % 26);
	if (words[2]) {
		put.condition =
			strcmp(words[2], "absent") == 0 ? LSM_PUT_IF_ABSENT : LSM_PUT_IF_MATCH;
		snprintf(put.tag.text, sizeof(put.tag.text), "%s", words[2]);
	}
	r = objects->ops->put(objects, &put, error);
	if (r == 0)
		fputs(put.tag.text, stdout);
	return r;
}

static int call(struct lsm_objects *objects, const char *verb, char **words,
		struct lsm_error *error)
{
	if (strcmp(verb, "get") == 0)
		return get(objects, words, error);
	if (strcmp(verb, "read") == 0)
		return read_range(objects, words, error);
	if (strcmp(verb, "put") == 0)
		return put(objects, words, error);
	if (strcmp(verb, "remove") == 0)
		return objects->ops->remove(objects, words[0], error);
	return objects->ops->list(objects, words[0], print_object, NULL, error);
}

int main(int argc, char **argv)
{
	CLEANUP(s3_closep) struct lsm_objects *objects = NULL;
	struct lsm_error error = { "" };
	int r;

	if (argc < 4)
		return 2;

	r = s3_open(&(struct s3_settings){ .url = argv[1] }, &objects, &error);
	if (r == 0)
		r = call(objects, argv[2], argv + 3, &error);
	if (r != 0)
		printf("%s: %s\n", strerrorname_np(-r), error.message);
	return r != 0;
}
