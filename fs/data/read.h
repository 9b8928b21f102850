#pragma once

#include "core/read_ahead.h"

/* Fills windows for the read-ahead of the `struct fs` that is its context. It stamps no time. */
read_ahead_fill_fn read_window;
