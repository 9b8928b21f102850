/* Times a job. */
#pragma once

#include "workloads.h"

/* Opens the store, runs the job, and prints what it measured as lines of `name number`. */
void run_job(const struct job *job);
