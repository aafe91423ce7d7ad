// Rewrites ops on quantized tensors into ops on their packed form and its parts, so that the planner sees
// only plain tensors. What has no rule of its own gets the tensor dequantized.
#pragma once

#include "ops/graph.h"

// Whether a node, which is described for the values of its inputs, has to be rewritten.
bool rewrite_is_needed(const Graph *graph, const Node *node);

// Adds the nodes that stand for it, and returns the one whose outputs are its own; NULL on failure.
MUST_CHECK const Node *rewrite_node(Graph *graph, Node *node, const Setting *settings, int setting_count,
                                    Error *error);

// The steps of graph_add_node, which rewriting takes one by one. A node that is created has its inputs' plain
// types.
MUST_CHECK Node *graph_create_node(Graph *graph, const Op *op, const int *inputs, int input_count,
                                   Error *error);
MUST_CHECK bool graph_commit_node(Graph *graph, Node *node, Error *error);
