// What a graph is made of, and the two steps that add one node as it is. Rewriting builds on these, and
// ops/graph.h on both.
#pragma once

#include "core/arena.h"
#include "ops/op.h"

typedef struct {
    const char *name; // for messages
    TensorType type;
    int node;           // the one that makes it; -1 for an input
    int resident;       // the input of which it is a version, if that is a resident tensor; else -1
    int view_depth;     // how many views lie between it and its elements
    bool superseded;    // an update has made a later version
    bool was_quantized; // it comes from a quantized tensor, such as by a slice that starts inside a block
    bool is_remote;     // an input that workers can be made to read, but whose bytes only they can give back

    // Of a quantized value, whose type is its packed form's:
    int64_t hidden_before; // positions of the quantized axis that a slice has left out
    int64_t hidden_after;
    int dequantized; // the value that has its floats; 0 until they are needed
} Value;

typedef struct {
    Arena arena;
    LIST(Value) values;
    LIST(Node *) nodes;
    int given_nodes; // those that were asked for; rewriting adds more
} Graph;

// The node has its inputs' plain types, and is not yet part of the graph. NULL on failure.
MUST_CHECK Node *graph_create_node(Graph *graph, const Op *op, const int *inputs, int input_count,
                                   Error *error);

// Adds a node that its op has described, with a value for each output.
MUST_CHECK bool graph_commit_node(Graph *graph, Node *node, Error *error);
