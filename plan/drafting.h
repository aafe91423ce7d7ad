// Writes one whole plan for a strategy, node by node, and makes the choices that it leaves open.
#pragma once

#include "plan/plan.h"

// The strategy's `choices` may be NULL, to leave all open. Does not look at whether the plan fits.
MUST_CHECK Plan *drafting_write(const PlanRequest *request, const Strategy *strategy, Error *error);
