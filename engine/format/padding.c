#include "format/padding.h"

#include <errno.h>

#define PADDING_MARK 0x80

struct slice padding_add(struct slice contents, uint8_t *out)
{
	size_t size = marked_size(contents.size);

	if (contents.data != out)
		slice_copy_to(contents, out);
	out[contents.size] = PADDING_MARK;
	memset(out + contents.size + 1, 0, size - contents.size - 1);
	return slice_of(out, size);
}

int padding_remove(struct slice *padded)
{
	size_t size = padded->size;

	while (size > 0 && padded->data[size - 1] == 0)
		size--;
	if (size == 0 || padded->data[size - 1] != PADDING_MARK)
		return -EUCLEAN;

	padded->size = size - 1;
	return 0;
}
