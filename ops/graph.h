// A checked graph of operations. Values are tensors, known by their index; a node uses only earlier values,
// so there can be no cycle. A zeroed Graph is empty.
#pragma once

#include "core/arena.h"
#include "ops/op.h"

typedef struct {
    const char *name; // for messages
    TensorType type;
    int node;        // the one that makes it; -1 for an input
    int resident;    // the input of which it is a version, if that is a resident tensor; else -1
    int view_depth;  // how many views lie between it and its elements
    bool superseded; // an update has made a later version
} Value;

typedef struct {
    Arena arena;
    LIST(Value) values;
    LIST(Node *) nodes;
} Graph;

// Returns the value, or -1. All inputs come before the first node, so they are the first values.
int graph_add_input(Graph *graph, const char *name, const TensorType *type, bool resident, Error *error);

// Checks and adds a node, whose outputs become the next values; NULL on failure. An input of -1 is absent.
MUST_CHECK const Node *graph_add_node(Graph *graph, const Op *op, const int *inputs, int input_count,
                                      const Setting *settings, int setting_count, Error *error);

void graph_release(Graph *graph);
