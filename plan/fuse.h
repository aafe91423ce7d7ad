// Fusion: a large value whose only reader merges one of its axes away, as top_k does to a product, is made
// and read tile by tile, and never stored whole.
#pragma once

#include "plan/shards.h"

// The reader that the node's value can be fused with, or NULL.
const Node *fuse_find_reader(const Draft *draft, const Node *node);

// Writes the steps of both nodes. False, with nothing written, if the shards do not allow it.
bool fuse_nodes(Draft *draft, const Node *node, const NeedList *shards, const Node *reader);
