// Turns a choice into shards: the box of a node's label space that each worker computes.
#pragma once

#include "plan/fetch.h"

// The shards are in the order of their cuts, and only a lone one can be empty. None if the choice does not
// apply to the node as its inputs now lie.
NeedList shards_of_choice(Draft *draft, const Node *node, const Choice *choice);

// Cuts a label among the workers so that all should finish together.
NeedList shards_balanced(Draft *draft, const Node *node, int label, const int *workers, int count);

// Whether the shards leave partial results.
bool shards_are_partial(const Node *node, const NeedList *shards);

// The multiples on which the node and those after it would like a label cut.
int64_t label_preferred_granule(const Draft *draft, const Node *node, int label);

double shard_seconds(const Draft *draft, const Node *node, int worker, const Box *box);
