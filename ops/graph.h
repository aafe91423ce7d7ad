// A checked graph of operations. Values are tensors, known by their index; a node uses only earlier values,
// so there can be no cycle. A zeroed Graph is empty.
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
