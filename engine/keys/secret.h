/* What users type or save, as the bytes that a slot's key is derived from. */
#pragma once

#include "base/slice.h"

/* 160 random bits. */
#define RECOVERY_DIGITS 32

/* Without a byte order mark, and without blanks and line ends at either end. */
struct slice secret_trim(struct slice secret);

/* Whether a trimmed secret is a recovery key. Wipe `digits` in either case. */
bool secret_as_recovery_key(struct slice secret, uint8_t digits[RECOVERY_DIGITS]);
