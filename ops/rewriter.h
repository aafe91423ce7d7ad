// The steps from which the rules of ops/rewrite.c are made. Each takes and gives values of the graph. After a
// failure they do nothing and give -1, so that a rule need not check them one by one.
#pragma once

#include "core/quantized.h"
#include "ops/graph_nodes.h"

typedef struct {
    Graph *graph;
    Error *error;
    bool failed;
} Rewriter;

// A copy, since the graph's list moves as it grows. Zeroed for -1.
Value rewriter_value(const Rewriter *rewriter, int value);

// Adds a node on plain tensors, or on packed ones as such. `quantization` may be NULL.
int rewriter_add(Rewriter *rewriter, const Op *op, const int *inputs, int input_count,
                 const Setting *settings, int setting_count, const Quantization *quantization);

// The same for a node that was created and has its attributes.
int rewriter_finish(Rewriter *rewriter, Node *node);

// Adds a view whose one attribute is a list.
int rewriter_view(Rewriter *rewriter, const char *op, int value, const char *attribute, const Shape *list);

// Moves `count` neighbouring axes, the first of them from one place to another.
int rewriter_move_axes(Rewriter *rewriter, int value, int from, int to, int count);

// Makes a new value quantized: with the packed rows of `like`, and the quantized axis at `axis`.
int rewriter_mark(Rewriter *rewriter, int value, const Value *like, int axis);

// A quantized value that shows only [start, stop) of the quantized axis of another. It starts on a granule.
int rewriter_window(Rewriter *rewriter, int value, int64_t start, int64_t stop);

// The parts of a quantized value; -1 for zero points that it lacks.
void rewriter_parts(Rewriter *rewriter, int value, int parts[PART_COUNT]);

// Quantizes floats to that type. With `per_tensor`, every block gets the range of all.
int rewriter_quantize(Rewriter *rewriter, int value, const Quantization *quantization, bool per_tensor);

// The floats of any value; a quantized one is dequantized once.
int rewriter_floats(Rewriter *rewriter, int value);

// A quantized value whose rows hold nothing else.
int rewriter_packed(Rewriter *rewriter, int value);

// The quantization of what a value shows.
Quantization value_quantization(const Value *value);
