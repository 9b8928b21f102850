#include "common/json.h"

json_t *json_of_bytes(struct slice bytes)
{
	CLEANUP(buffer_release) struct buffer text = { 0 };

	escape_append(&text, bytes);
	return text.failed ? NULL : json_stringn(text.size > 0 ? (char *)text.data : "", text.size);
}
