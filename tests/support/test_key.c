#include "support/test_key.h"

#include "format/master_key.h"
#include "support/random.h"

static struct lsm_master_key *key;

/* Before any thread starts, and before any allocation is made to fail. */
__attribute__((constructor)) static void make_key(void)
{
	static const uint8_t bytes[MASTER_KEY_SIZE] = "a key for tests";

	if (master_key_new(bytes, &key) < 0)
		abort();
}

const struct lsm_master_key *test_key(void)
{
	return key;
}

const struct lsm_master_key *test_key_if(bool encrypt)
{
	return test_setting("LSM_ENCRYPT", encrypt) ? key : NULL;
}
