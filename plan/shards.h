// Turns a choice into shards: the boxes of a node's label space that the workers compute.
#pragma once

#include "plan/fetch.h"

// The shards are in the order of their cuts. A worker has one, and only a lone one can be empty; but for a
// ring see `shards_of_ring`. None if the choice does not apply to the node as its inputs now lie.
NeedList shards_of_choice(Draft *draft, const Node *node, const Choice *choice);

// Cuts a label among the workers so that all should finish together.
NeedList shards_balanced(Draft *draft, const Node *node, int label, const int *workers, int count);

// Gives each member of the ring, in order, equally many boxes of a label, some perhaps empty: one, or two
// from opposite ends if the work is uneven along it, which evens out a causal triangle.
NeedList shards_of_ring(Draft *draft, const Node *node, const Choice *choice, int label);

// Whether the choice is a ring in which this input goes round.
bool ring_passes(const Port *port, const Choice *choice);

// How many workers a node's shards may go to.
int shards_width(const Draft *draft, const Node *node);

// Whether the shards leave partial results.
bool shards_are_partial(const Node *node, const NeedList *shards);
