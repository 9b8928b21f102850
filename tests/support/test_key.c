#include "support/test_key.h"

#include "format/nonce.h"
#include "support/random.h"

static struct lsm_master_key *key;
static bool always;
static _Atomic uint64_t next_nonce; /* 0 while they come from the kernel */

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
	if (always)
		return key;
	if (!test_setting("LSM_ENCRYPT", encrypt))
		return NULL;

	next_nonce = 1;
	return key;
}

void test_key_always(void)
{
	always = true;
}

/* The linker sends the engine's calls here. */
typeof(cipher_random) __real_cipher_random, __wrap_cipher_random;

int __wrap_cipher_random(void *bytes, size_t size)
{
	if (next_nonce == 0 || size != NONCE_RANDOM_SIZE)
		return __real_cipher_random(bytes, size);

	random_fill(&(struct random){ next_nonce++ * 1000003 }, bytes, size);
	return 0;
}
