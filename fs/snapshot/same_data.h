/* Telling data that was only stored anew, as by fs_rewrite(), from data that changed. */
#pragma once

#include "core/view.h"

/*
 * Whether a file is known to have the same bytes in both views, from `offset` on. It reads them up
 * to the first difference. What cannot be read is not known to be the same.
 */
bool same_data(const struct fs_view *a, const struct fs_view *b, uint64_t ino, uint64_t offset);
