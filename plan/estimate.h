// The cost model: what a sharding of one node would take, given where its inputs lie.
#pragma once

#include "plan/shards.h"

typedef struct {
    // Counts a move of a resident's pieces, which is paid once, as a small share of its time.
    double seconds;
    double compute_seconds; // the kernels' part of that
    double bytes;           // the most new memory on a worker
    double load;            // on the fullest worker: the new memory, as a share of what is free
    bool places_residents;  // enough of them to matter for memory
} Estimate;

Estimate estimate_sharding(const Draft *draft, const Node *node, const Choice *choice,
                           const NeedList *shards);

double link_seconds(const LinkProfile *link, double bytes);

// For arguments or results, of which one worker has at most `most_bytes`.
double shipping_seconds(const Draft *draft, double total_bytes, double most_bytes);

// Of all the node's outputs, or of one set of partial results.
double node_output_bytes(const Node *node, bool partial);
