// Starts a job whose turn has come, if its workers and its residents are free.
#pragma once

#include "coordinator/scheduler.h"

// False if the job must wait; else it is under way, or has ended and is gone.
bool job_try_to_start(Scheduler *scheduler, Job *job);

// Refuses what can be refused before a job's arguments are streamed.
MUST_CHECK bool job_check_early(Scheduler *scheduler, Job *job, Error *error);
