// Fusion: a large value that is only read to merge one of its axes away, as top_k does to a product, is made
// and read tile by tile, and never stored whole. Views and element-wise ops may come between the two.
#pragma once

#include "plan/shards.h"

enum {
    LONGEST_CHAIN = 16
};

// Each node but the last makes a value that only the next one reads. The first is the maker, the last the
// reader.
typedef struct {
    const Node *nodes[LONGEST_CHAIN];
    int count; // 0 for none
} Chain;

// The chain that starts at the node. It takes in no node that is postponed.
Chain fuse_find_chain(const Draft *draft, const Node *maker);

// Writes the steps of all its nodes, given the maker's shards and all their other inputs, and adds the time
// of those after the maker. False, with nothing written, if the shards do not allow it.
bool fuse_chain(Draft *draft, const Chain *chain, const NeedList *shards);
