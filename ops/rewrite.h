// Rewrites ops on quantized tensors into ops on their packed form and its parts, so that the planner sees
// only plain tensors. What has no rule of its own gets the tensor dequantized.
#pragma once

#include "ops/graph_nodes.h"

// Whether a node, which is described for the values of its inputs, has to be rewritten.
bool rewrite_is_needed(const Graph *graph, const Node *node);

// Adds the nodes that stand for it, and returns the one whose outputs are its own; NULL on failure.
MUST_CHECK const Node *rewrite_node(Graph *graph, Node *node, const Setting *settings, int setting_count,
                                    Error *error);
