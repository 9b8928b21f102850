#include "remote/fetch/object_file.h"

#include <stdatomic.h>

struct object_file {
	struct file file;
	struct range_source source;
	struct origin *origin;
	struct stub stub;
	atomic_bool gone; /* no object ever comes back, so it is not asked for again */
	uint8_t kept[];
};

static struct object_file *object_of(struct file *file)
{
	return container_of(file, struct object_file, file);
}

static int fetch(struct range_source *source, uint64_t offset, void *buffer, size_t size)
{
	struct object_file *object = container_of(source, struct object_file, source);
	int r = -ESTALE;

	if (!object->gone)
		r = object->origin->fetch(object->origin, &object->stub, offset, buffer, size);
	if (r == -ESTALE)
		object->gone = true;
	return r;
}

static int object_read(struct file *file, uint64_t offset, const struct iovec *vectors,
		       size_t count)
{
	struct object_file *object = object_of(file);
	const struct stub *stub = &object->stub;
	uint64_t back_start = stub->file.size - stub->back.size;
	size_t size = iovec_total(vectors, count);
	struct scatter to = { vectors, 0 };
	struct range_cache *cache = NULL;
	int r;

	if (offset > stub->file.size || size > stub->file.size - offset)
		return -EUCLEAN;

	if (offset + size <= stub->front.size) {
		scatter_copy(&to, stub->front.data + offset, size);
		return 0;
	}
	if (offset >= back_start) {
		scatter_copy(&to, stub->back.data + (offset - back_start), size);
		return 0;
	}
	r = object->origin->cache(object->origin, &cache);
	return r != 0 ? r : range_cache_read(cache, &object->source, offset, vectors, count);
}

static int refuse_write(struct file *file, uint64_t offset, const struct iovec *vectors,
			size_t count)
{
	return -EROFS;
}

static int refuse_resize(struct file *file, uint64_t size)
{
	return -EROFS;
}

static int object_sync(struct file *file)
{
	return 0;
}

static void object_write_back(struct file *file, uint64_t offset, uint64_t size)
{
}

static void object_drop_cache(struct file *file, uint64_t offset)
{
}

static int object_size(struct file *file, uint64_t *ret)
{
	*ret = object_of(file)->stub.file.size;
	return 0;
}

static void object_close(struct file *file)
{
	free(object_of(file));
}

static const struct file_ops object_ops = {
	.read = object_read,
	.write = refuse_write,
	.sync = object_sync,
	.write_back = object_write_back,
	.drop_cache = object_drop_cache,
	.allocate = refuse_resize,
	.truncate = refuse_resize,
	.size = object_size,
	.close = object_close,
};

bool is_object_file(const struct file *file)
{
	return file->ops == &object_ops;
}

int object_file_new(struct origin *origin, const struct stub *stub, struct file **ret)
{
	struct object_file *object =
		calloc(1, sizeof(*object) + stub->front.size + stub->back.size);

	if (!object)
		return -ENOMEM;

	object->file.ops = &object_ops;
	object->source = (struct range_source){ stub->file.object.hash, stub->file.size, fetch,
						origin->may_wait };
	object->origin = origin;
	object->stub = *stub;
	object->stub.front.data = object->kept;
	object->stub.back.data = object->kept + stub->front.size;
	slice_copy_to(stub->front, object->kept);
	slice_copy_to(stub->back, object->kept + stub->front.size);
	*ret = &object->file;
	return 0;
}
