/* libmount, with its objects made fit for CLEANUP. */
#pragma once

#include "base/macros.h"

#include <libmount.h>

DEFINE_CLEANUP(struct libmnt_fs, mnt_unref_fs)
DEFINE_CLEANUP(struct libmnt_iter, mnt_free_iter)
DEFINE_CLEANUP(struct libmnt_table, mnt_unref_table)
DEFINE_CLEANUP(struct libmnt_update, mnt_free_update)
