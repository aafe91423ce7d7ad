// A checked graph of operations. Values are tensors, known by their index; a node uses only earlier values,
// so there can be no cycle. A zeroed Graph is empty.
#pragma once

#include "ops/graph_nodes.h"

// Returns the value, or -1. All inputs come before the first node, so they are the first values.
int graph_add_input(Graph *graph, const char *name, const TensorType *type, bool resident, Error *error);

// Checks and adds a node, or several if quantized tensors are involved. Returns the one whose outputs are its
// results; NULL on failure. An input of -1 is absent.
MUST_CHECK const Node *graph_add_node(Graph *graph, const Op *op, const int *inputs, int input_count,
                                      const Setting *settings, int setting_count, Error *error);

// The value that a job gives for one of its outputs: for a quantized one its floats or, if `packed`, exactly
// its packed form. -1 on failure.
int graph_add_output(Graph *graph, int value, bool packed, Error *error);

// The type that such an output has if it is packed.
TensorType graph_value_type(const Graph *graph, int value);

void graph_release(Graph *graph);
