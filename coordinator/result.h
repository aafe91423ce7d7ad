// The reply to a job that has succeeded.
#pragma once

#include "coordinator/client.h"

// Commits the job and sends its Result, or does neither. `is_streamed` tells whether its outputs remain to be
// delivered.
MUST_CHECK bool result_commit_and_send(Job *job, Store *store, bool *is_streamed, Error *error);

MUST_CHECK bool result_send_explanation(Job *job, const Plan *plan, Error *error);
