/* The mount options: what mount(8) and the kernel make of them. */
#pragma once

#include "option_table.h"

/* As options_apply_list(), but logs a failure. */
MUST_CHECK int options_parse(struct options *options, const char *list);

/* The name of an option that differs and that a remount cannot change, or NULL. */
const char *options_fixed_change(const struct options *running, const struct options *wanted);

/* Whether `list` has the three words that mount(8) and mount.fuse3 always add. */
bool options_come_from_mount(const char *list);

/* Appends those that concern the kernel, as libfuse spells them. */
void options_for_kernel(const struct options *options, struct buffer *out);
