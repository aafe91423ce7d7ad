// A brief measurement of a new team's links, for the planner. Every member takes part, and reports it.
#pragma once

#include "worker/executor.h"

MUST_CHECK bool measure_links(Executor *executor, int64_t probe_bytes, Error *error);
