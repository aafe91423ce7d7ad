// When memory is short a resident grows by further pieces on the same worker. A node that merges along that
// axis takes them in turn, and so needs no copy in which they are joined.
#pragma once

#include "plan/shards.h"

// Writes the steps of the node. False, with nothing written, if no input lies like that.
bool segments_node(Draft *draft, const Node *node, const NeedList *shards);
