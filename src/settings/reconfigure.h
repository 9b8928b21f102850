/* `lsmctl config` on a mount: it stores settings, and puts in force those that can be at once. */
#pragma once

#include "settings/mount_settings.h"

/* For control.run_settings, with a struct mount_settings. */
MUST_CHECK int reconfigure_run(void *context, struct job *job);

/* Tells `lsmctl stats` whether the store was pushed continuously, and is not now. */
void reconfigure_note_lapse(const struct mount_settings *settings);
