#include "base/give_back.h"
#include "support/test.h"

#include <stdbool.h>
#include <string.h>

#define SIZE MIB

static bool is_resident(uintptr_t address)
{
	unsigned char state = 0;

	/* It fails where nothing is mapped. NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return mincore((void *)(address - address % GIVE_BACK_UNIT), 1, &state) == 0 && (state & 1);
}

static void returns_the_pages_and_spares_the_neighbours(void **state)
{
	uint8_t *pieces[3];
	uintptr_t middle;

	/* As malloc() sets it by itself, once it has freed a mapping of that size. */
	mallopt(M_MMAP_THRESHOLD, 4 * SIZE);
	/* Meson has free() overwrite what it is given. */
	mallopt(M_PERTURB, 0);
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		pieces[i] = malloc(SIZE);
		assert_non_null(pieces[i]);
		memset(pieces[i], 1, SIZE);
	}
	middle = (uintptr_t)pieces[1] + SIZE / 2;
	assert_true(is_resident(middle));

	give_back(pieces[1]);
	assert_false(is_resident(middle));
	assert_null(memchr(pieces[0], 0, SIZE));
	assert_null(memchr(pieces[2], 0, SIZE));
	free(pieces[0]);
	free(pieces[2]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(returns_the_pages_and_spares_the_neighbours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
