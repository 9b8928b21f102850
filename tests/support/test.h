/* cmocka, with the headers that it expects to come first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#ifdef __clang_analyzer__
/* A failed assertion leaves by longjmp, which cmocka 1.1 does not declare. */
#include <stdlib.h>
#undef assert_true
#undef assert_false
#undef assert_non_null
#undef assert_int_equal
#undef fail
#define assert_true(c) ((c) ? (void)0 : abort())
#define assert_false(c) assert_true(!(c))
#define assert_non_null(p) assert_true((p) != NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define fail() abort()
#endif

#define assert_ok(call) assert_int_equal((call), 0)
