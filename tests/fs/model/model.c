#include "fs/model/model.h"

#include "env/env.h"
#include "format/checksum_private.h"
#include "support/test.h"

#include <inttypes.h>

#define TEXT_15 "0123456789abcde"
#define TEXT_60 TEXT_15 TEXT_15 TEXT_15 TEXT_15
#define TEXT_240 TEXT_60 TEXT_60 TEXT_60 TEXT_60

const char *model_name(unsigned number)
{
	static const char longest[] = TEXT_240 TEXT_15, too_long[] = TEXT_240 TEXT_15 "!";
	static const char *const names[MODEL_NAMES + 1] = {
		"a",   "b",  "c", "d",        "e",    "f",    "ab",    "abc",    "A",
		"...", ".a", " ", "\xff\x01", "a\nb", "name", longest, too_long,
	};

	return names[number];
}

const char *model_xattr_name(unsigned number)
{
	static const char longest[] = "user." TEXT_240 "0123456789";
	static const char *const names[MODEL_XATTRS + 1] = {
		"security.label", "trusted.t", longest, "user.a", "user.ab", "other.a",
	};

	return names[number];
}

unsigned model_name_number(const char *name)
{
	unsigned number = 0;

	while (number < MODEL_NAMES && strcmp(model_name(number), name) != 0)
		number++;
	return number;
}

struct model_node *model_add(struct model *model, uint64_t ino)
{
	struct model_node *node = calloc(1, sizeof(*node));

	assert_non_null(node);
	assert_ok(ARRAY_RESERVE(model->nodes, model->capacity, model->count + 1));
	node->attr.stat.st_ino = ino;
	model->nodes[model->count++] = node;
	return node;
}

static void node_free(struct model_node *node)
{
	contents_release(&node->contents);
	for (size_t i = 0; i < MODEL_XATTRS; i++)
		buffer_release(&node->xattrs[i]);
	free(node);
}

struct model *model_new(struct timespec now)
{
	struct model *model = calloc(1, sizeof(*model));
	struct model_node *root;

	assert_non_null(model);
	root = model_add(model, FS_ROOT_INO);
	root->parent = FS_ROOT_INO;
	root->attr.stat.st_mode = S_IFDIR | 0755;
	root->attr.stat.st_nlink = 2;
	root->attr.stat.st_atim = root->attr.stat.st_mtim = root->attr.stat.st_ctim = now;
	root->attr.birth_time = now;
	return model;
}

struct model *model_copy(const struct model *model)
{
	struct model *copy = calloc(1, sizeof(*copy));

	assert_non_null(copy);
	for (size_t i = 0; i < model->count; i++) {
		const struct model_node *node = model->nodes[i];
		struct model_node *twin = model_add(copy, node_ino(node));

		*twin = *node;
		twin->contents = (struct contents){ 0 };
		contents_splice(&twin->contents, 0, &node->contents, 0, FS_SIZE_MAX);
		for (size_t j = 0; j < MODEL_XATTRS; j++) {
			twin->xattrs[j] = (struct buffer){ 0 };
			if (node->has_xattr[j])
				assert_ok(buffer_assign(&twin->xattrs[j],
							buffer_slice(&node->xattrs[j])));
		}
	}
	return copy;
}

void model_free(struct model *model)
{
	for (size_t i = 0; i < model->count; i++)
		node_free(model->nodes[i]);
	free(model->nodes);
	free(model);
}

struct model_node *model_find(const struct model *model, uint64_t ino)
{
	for (size_t i = 0; i < model->count; i++)
		if (node_ino(model->nodes[i]) == ino)
			return model->nodes[i];
	return NULL;
}

uint64_t model_collect(struct model *model)
{
	uint64_t freed = 0;

	for (size_t i = model->count; i-- > 0;) {
		struct model_node *node = model->nodes[i];

		if (node->attr.stat.st_nlink == 0 && node->holds == 0) {
			freed = node_ino(node);
			node_free(node);
			model->nodes[i] = model->nodes[--model->count];
		}
	}
	return freed;
}

uint64_t model_highest_ino(const struct model *model)
{
	uint64_t highest = 0;

	for (size_t i = 0; i < model->count; i++)
		highest = MAX(highest, node_ino(model->nodes[i]));
	return highest;
}

/* ---- Comparing ---- */

#define ATTR_FIELDS 13
#define NODE_FIELDS (ATTR_FIELDS + 4)

struct field {
	const char *name;
	uint64_t value;
};

static void list_attr_fields(const struct fs_attr *attr, struct field *ret)
{
	const struct field fields[ATTR_FIELDS] = {
		{ "number", attr->stat.st_ino },
		{ "mode", attr->stat.st_mode },
		{ "link count", attr->stat.st_nlink },
		{ "owner", attr->stat.st_uid },
		{ "group", attr->stat.st_gid },
		{ "device", attr->stat.st_rdev },
		{ "size", (uint64_t)attr->stat.st_size },
		{ "block count", (uint64_t)attr->stat.st_blocks },
		{ "atime", ns_of(attr->stat.st_atim) },
		{ "mtime", ns_of(attr->stat.st_mtim) },
		{ "ctime", ns_of(attr->stat.st_ctim) },
		{ "birth time", ns_of(attr->birth_time) },
		{ "flags", attr->flags },
	};

	memcpy(ret, fields, sizeof(fields));
}

static void list_node_fields(const struct model_node *node, struct field *ret)
{
	uint64_t xattrs = 0;

	for (size_t i = 0; i < MODEL_XATTRS; i++)
		if (node->has_xattr[i])
			xattrs = checksum_of(buffer_slice(&node->xattrs[i]), xattrs, i);

	list_attr_fields(&node->attr, ret);
	ret += ATTR_FIELDS;
	*ret++ = (struct field){ "parent", node->parent };
	*ret++ = (struct field){ "hash of entries",
				 hash_bytes(slice_of(node->entries, sizeof(node->entries))) };
	*ret++ = (struct field){ "hash of data", contents_digest(&node->contents) };
	*ret = (struct field){ "hash of extended attributes", xattrs };
}

static bool fields_equal(const struct field *expected, const struct field *found, size_t count,
			 struct lsm_error *why)
{
	for (size_t i = 0; i < count; i++)
		if (expected[i].value != found[i].value)
			return error_set(why, false,
					 "inode %" PRIu64 ": the %s is %" PRIu64 ", not %" PRIu64,
					 expected[0].value, found[i].name, found[i].value,
					 expected[i].value);
	return true;
}

bool model_attr_equal(const struct fs_attr *expected, const struct fs_attr *found,
		      struct lsm_error *why)
{
	struct field a[ATTR_FIELDS], b[ATTR_FIELDS];

	list_attr_fields(expected, a);
	list_attr_fields(found, b);
	return fields_equal(a, b, ATTR_FIELDS, why);
}

bool model_node_equal(const struct model_node *expected, const struct model_node *found,
		      struct lsm_error *why)
{
	struct field a[NODE_FIELDS], b[NODE_FIELDS];

	list_node_fields(expected, a);
	list_node_fields(found, b);
	return fields_equal(a, b, NODE_FIELDS, why);
}

/* Equal directories have equal entries, so an inode too many shows in its parent. */
bool model_equal(const struct model *expected, const struct model *found, struct lsm_error *why)
{
	for (size_t i = 0; i < expected->count; i++) {
		const struct model_node *node = expected->nodes[i];
		const struct model_node *twin = model_find(found, node_ino(node));

		if (node->attr.stat.st_nlink == 0)
			continue;
		if (!twin)
			return error_set(why, false, "inode %" PRIu64 " is missing",
					 node_ino(node));
		if (!model_node_equal(node, twin, why))
			return false;
	}
	return true;
}

static uint64_t node_digest(struct model_node *node)
{
	struct field fields[NODE_FIELDS];

	if (node->digest == 0) {
		list_node_fields(node, fields);
		for (size_t i = 0; i < NODE_FIELDS; i++)
			node->digest = checksum_bind(fields[i].value, node->digest, i);
	}
	return node->digest;
}

uint64_t model_digest(const struct model *model)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < model->count; i++)
		if (model->nodes[i]->attr.stat.st_nlink > 0)
			sum += node_digest(model->nodes[i]);
	return sum;
}
