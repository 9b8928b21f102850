#include "format/nonce.h"

#include <assert.h>

int nonce_take(struct nonce_source *source, uint32_t count, struct nonce *ret)
{
	struct nonce *next = &source->next;

	assert(count > 0);

	if (next->index == 0 || count > UINT32_MAX - next->index) {
		int r;

		next->index = 0;
		r = cipher_random(next->random, sizeof(next->random));
		if (r < 0)
			return r;
	}
	*ret = *next;
	next->index += count;
	return 0;
}
