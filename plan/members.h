// Which workers take part in a job, and what room they have.
#pragma once

#include "plan/draft.h"

// Fills in the draft's members, home and room for copies, and holds its width to the members.
void members_choose(Draft *draft);
