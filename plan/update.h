// Writes the steps of an update, which grows or shrinks a resident tensor where it lies.
//
// The version before stays readable until the job commits: an append writes only past it, and whatever else
// would overwrite it goes to a new buffer.
#pragma once

#include "plan/draft.h"

void update_node(Draft *draft, const Node *node);

// Reduces a version's pieces to those that it will go on in. If its readers had to move it and have read all
// of it, those are what they read, so that the next job finds it there; else those that it had.
void update_settle_pieces(Draft *draft, int value);
