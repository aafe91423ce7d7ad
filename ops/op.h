// What an operation is: its checks, its axis labels and its lowering to kernels.
//
// An op's work is a box in its label space, which has one axis for each way in which it can be cut. Every
// axis of an operand follows one label, or none if it is always needed whole. Shardings follow from that
// alone, so the planner knows no op by name.
#pragma once

#include "ops/attribute.h"
#include "ops/emitter.h"

enum {
    OP_MAX_OUTPUTS = 2,
    OP_MAX_NAMED_INPUTS = 5,
    OP_MAX_ATTRIBUTES = 8,
};

typedef enum {
    LABEL_FREE,   // a cut shards the outputs
    LABEL_MERGED, // a cut leaves partial results, which the op's `merge` joins
} LabelKind;

typedef struct {
    LabelKind kind;
    int64_t granule;  // cuts fall on its multiples
    int64_t least;    // no piece is shorter
    const char *name; // what `split` and explanations call it
} Label;

// A label's range [start, stop) needs [start / divisor, stop / divisor) - offset of the axis, as far as that
// exists. A zeroed Axis follows no label.
typedef struct {
    int label;
    int64_t divisor;
    int64_t offset;
} Axis;

// An input or an output of a node.
typedef struct {
    int value;       // its index in the graph; -1 if absent
    TensorType type; // DTYPE_NONE if absent
    Axis axes[TENSOR_MAX_RANK];
    bool only_in_merge;  // of an input: partial results are made without it
    DType partial_dtype; // of an output: that of its partial results, which may exist though it is absent
} Port;

typedef struct Op Op;

// One use of an op. The graph fills the first group of fields, and the op's `describe` the second.
typedef struct {
    const Op *op;
    Port *inputs; // at least OP_MAX_NAMED_INPUTS, so that optional ones can be looked at
    int input_count;
    Attribute attributes[OP_MAX_ATTRIBUTES];
    int origin; // which of the job's nodes it is, or was rewritten from; their count if it makes an output
    Quantization quantization; // of the rows that an op of ops/quantized.h works on
    bool has_quantized_first;  // of such a product: those are its left factor

    Port outputs[OP_MAX_OUTPUTS];
    int output_count; // 1 unless `describe` says otherwise
    Shape space;
    Label labels[MAX_RANK];
    bool has_ring; // its last label is merged, and can go round the workers while the one before it stays cut
    const char *forced_split; // "ring", or the name of the labels of which one must be cut, or NULL
} Node;

// One worker's part of a node. The operands hold just what the box needs, and the outputs are dense.
typedef struct {
    const Node *node;
    Box box;
    const Operand *inputs;
    Operand outputs[OP_MAX_OUTPUTS];
    bool partial; // the box covers only part of a merged label, and the outputs are partial results
} Task;

typedef struct {
    double operations;
    double bytes; // read from memory and written to it
} Cost;

// A view computes nothing: it shows the elements of its one input in another arrangement. The hooks never see
// an empty box.
typedef struct {
    // A box of the input that holds all that `part` of the output shows.
    Box (*source)(const Node *node, const Box *part);
    // A large box of the output that shows only elements of `held`. False if there is none.
    bool (*image)(const Node *node, const Box *held, Box *image);
    // Turns the layout of `held`, the source of `part`, into that of the part. May fail, unless it is dense.
    bool (*apply)(const Node *node, const Box *held, const Box *part, Layout *layout);
    // Given the multiples on which the output is best cut, those for the input; they start as 1.
    void (*granules)(const Node *node, const int64_t *output, int64_t *input);
} ViewHooks;

// An update replaces a range of a resident tensor, its first input, with its second input or with nothing.
typedef struct {
    int axis;
    int64_t start;
    int64_t stop;
} Splice;

// An op has exactly one of `lower`, `view` and `splice`, unless it is always rewritten.
struct Op {
    const char *name;
    const char *summary;
    const char *inputs[OP_MAX_NAMED_INPUTS];
    int required_inputs;
    bool variadic; // takes any number of inputs like the first
    AttributeSpec attributes[OP_MAX_ATTRIBUTES];

    // Checks the inputs and attributes, and gives the outputs' types, the labels and every operand's axes.
    bool (*describe)(Node *node, Error *error);
    // Corrects an estimate of one operation per point of the box and one pass over each operand. Optional.
    void (*cost)(const Node *node, const Box *box, Cost *cost);
    void (*lower)(const Task *task, Emitter *emitter);
    // Makes the task's outputs from the partial results, which are stacked on a new first axis in the order
    // of their cuts. The task has only the inputs that are `only_in_merge`.
    void (*merge)(const Task *task, const Operand *parts, Emitter *emitter);

    const ViewHooks *view;
    Splice (*splice)(const Node *node);
};

// How many of its `inputs` have a name.
int op_named_inputs(const Op *op);

static inline bool port_is_present(const Port *port) {
    return port->type.dtype != DTYPE_NONE;
}

// The operand's axis that follows a label; -1 if none does.
int port_axis_of(const Port *port, int label);

// The part of an operand that a box of the label space needs.
Box port_box(const Port *port, const Box *box);

// The bytes of the operands that a box needs.
double node_operand_bytes(const Node *node, const Box *box);

Cost node_cost(const Node *node, const Box *box);

// For `describe`: adds a label and returns its index.
int node_add_label(Node *node, LabelKind kind, int64_t size, const char *name);

// For `describe`: adds a free label for each axis of a shape, named after its position if `name` is NULL.
void node_add_free_labels(Node *node, const Shape *shape, const char *name);

// For `describe`: makes an axis follow a label, unless it is broadcast along it or the operand lacks it
// (a negative `axis`).
void port_follow(Port *port, int axis, const Node *node, int label);

// For `describe`: makes the `count` axes before `axis_end` follow as many labels before `label_end`, as far
// as the operand has them.
void port_follow_run(Port *port, int axis_end, const Node *node, int label_end, int count);

// For `describe`: gives the one output that type and a free label for each of its axes, and makes every input
// follow them as it broadcasts. If `whole_axis` is not negative, that axis is never cut.
void node_describe_elementwise(Node *node, DType dtype, const Shape *shape, int whole_axis);

// For `describe`: resolves an axis that may count from the end.
MUST_CHECK bool axis_resolve(int64_t given, const Shape *shape, int *axis, Error *error);

// For `describe`: resolves the axis in an attribute, and leaves it resolved there.
MUST_CHECK bool node_resolve_axis(Node *node, int attribute, const Shape *shape, int *axis, Error *error);

// For `describe`: refuses an optional input that does not broadcast to the shape.
MUST_CHECK bool node_check_broadcast(const Node *node, int input, const Shape *shape, Error *error);

// For `describe`: the float dtype that the first `count` inputs promote to.
DType node_float_dtype(const Node *node, int count);

// A shape without its last `count` axes, or as many as it has.
Shape shape_without_last(const Shape *shape, int count);
