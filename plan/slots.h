// Buffer reuse: temporaries whose lives do not overlap share a slot, and slots that no step uses are dropped.
#pragma once

#include "plan/draft.h"

// Renumbers the slots of every program, and of the pieces that the plan keeps.
void slots_assign(Draft *draft);
