/*
 * Finds the slot list again when neither copy is sound, since without it all is lost.
 *
 * It tries the front of each copy with the back of the other, and then each copy with any one
 * byte changed. Only the list exactly as it was written passes the checksum, and then the MAC,
 * so the result deserves the same trust as a sound copy.
 */
#pragma once

#include "keys/slot_list.h"

/* The copies may have any size. If it finds nothing, it leaves `ret` alone. */
void slot_list_salvage(struct slice one, struct slice other, struct slot_list *ret);
