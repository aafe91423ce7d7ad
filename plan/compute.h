// Writes the steps of a node that computes: fetches its inputs, lowers each shard, and merges partial
// results.
#pragma once

#include "plan/shards.h"

void compute_node(Draft *draft, const Node *node, const NeedList *shards);
