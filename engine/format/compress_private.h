/* The codecs behind format/seal.h, for table blocks and log frames alike. */
#pragma once

#include "base/macros.h"
#include "base/slice.h"
#include "lsm.h"

/* Returns the compressed size, or 0 if it is not within `limit`: then store `raw` as it is. */
size_t codec_compress(enum lsm_codec codec, unsigned level, struct slice raw, void *out,
		      size_t limit);

/* -EUCLEAN unless `stored` expands to exactly `raw_size` bytes. */
MUST_CHECK int codec_decompress(enum lsm_codec codec, struct slice stored, void *out,
				size_t raw_size);
