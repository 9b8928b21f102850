/* A thread that takes half of a caller's work, so that a lone writer can use two processors. */
#pragma once

#include "base/macros.h"

/* Thread-safe. Its thread starts when it is first needed. */
struct assistant;

MUST_CHECK int assistant_new(struct assistant **ret);
void assistant_free(struct assistant *assistant);

/*
 * Calls `work` on both halves, and returns when both are done. The caller does the first, and the
 * second too if the assistant is NULL, is busy, or has not begun it by then. So it never waits for
 * another caller's work.
 */
void assistant_share(struct assistant *assistant, void (*work)(void *half), void *first,
		     void *second);
