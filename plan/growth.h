// A growing length as a run-time parameter.
//
// A job that appends to residents within their room, as a decoding step does, gets the same programs turn
// after turn but for some offsets and lengths, and each of those moves by a constant. Two turns in a row give
// the constants. The plan of a later turn confirms them, and with them every turn between: sizes come from
// sums, clamps and rounded quotients of the lengths, which cannot leave a straight line and return to it.
#pragma once

#include "plan/plan.h"

enum {
    GROWTH_MOST_TURNS = 1 << 16
};

// Plans the same job with the same strategy, on the residents as `before` leaves them. NULL on failure.
typedef Plan *PlanNextTurn(void *context, const Plan *before);

// Whether the plan leaves a resident input that it edits in that state.
bool growth_leaves(const PlannedInput *planned, const Shape *shape, const Piece *pieces, int piece_count);

// Makes a plan serve up to `most_turns` more turns. It is for the residents as `before` leaves them, and no
// worker has its programs yet. Returns 0 unless its guess was refuted; then fewer turns than that may work.
int64_t growth_extend(Plan *plan, const Plan *before, int64_t most_turns, PlanNextTurn *plan_next_turn,
                      void *context);

// Turns a plan that has turns left into that of the next.
void growth_advance(Plan *plan);
