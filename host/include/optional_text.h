/* In options and in lsmctl's requests, a text that is left out is empty. */
#pragma once

#include <stddef.h>

/* For a function that takes NULL instead. */
static inline const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}
