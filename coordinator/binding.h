// Binds a job to the resident tensors that it names, as they are when its turn comes, and to a team.
#pragma once

#include "coordinator/client.h"

// Fills the job's `residents`, with a reference to each, and its `sources`. Must be undone even if it fails.
MUST_CHECK bool binding_make(Job *job, Store *store, Error *error);
void binding_undo(Job *job, Store *store);

// The team that has the job's residents; else the largest that is idle; else the largest. NULL if there is
// none.
MUST_CHECK bool binding_choose_team(const Job *job, const Membership *membership, Team **team, Error *error);

// Whether the job can run on that team beside those that are running: none may edit what another uses.
bool binding_is_free(const Job *job, const Team *team);

// Marks the residents as used by a running job, and moves those that lie elsewhere to its team.
void binding_lock(Job *job, Team *team);
void binding_unlock(Job *job);
