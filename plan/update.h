// Writes the steps of an update, which grows or shrinks a resident tensor where it lies.
//
// The version before stays readable until the job commits: an append writes only past it, and whatever else
// would overwrite it goes to a new buffer.
#pragma once

#include "plan/draft.h"

void update_node(Draft *draft, const Node *node);
