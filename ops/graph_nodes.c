#include "ops/graph_nodes.h"

#include "core/numbers.h"
#include "core/quantized.h"

static bool connect_inputs(Graph *graph, Node *node, const int *inputs, int count, Error *error) {
    const Op *op = node->op;
    if (!op->variadic && count > op_named_inputs(op))
        return FAIL(error, ERROR_INVALID, "it takes at most %d inputs, not %d", op_named_inputs(op), count);
    int ports = (int)max_i64(count, OP_MAX_NAMED_INPUTS);
    node->inputs = ARENA_NEW(&graph->arena, Port, ports);
    node->input_count = count;
    if (!node->inputs)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < ports; i++) {
        Port *port = &node->inputs[i];
        port->value = i < count ? inputs[i] : -1;
        if (port->value >= 0) {
            const TensorType *type = &graph->values.items[port->value].type;
            port->type = (TensorType){type->dtype, type->shape};
        } else if (i < op->required_inputs || (op->variadic && i < count)) {
            return FAIL(error, ERROR_INVALID, "its input '%s' is missing", op->inputs[op->variadic ? 0 : i]);
        }
    }
    return true;
}

// The versions of a resident tensor form one chain, so that there is one to commit.
static bool check_update(const Value *target, Error *error) {
    if (target->resident < 0)
        return FAIL(error, ERROR_INVALID, "only a resident tensor can be changed; put or keep it first");
    if (target->superseded)
        return FAIL(error, ERROR_INVALID,
                    "'%s' was already changed in this job; use the result of that change", target->name);
    return true;
}

// The planner follows views by recursion.
enum {
    VIEW_DEPTH_LIMIT = 1024
};

bool graph_commit_node(Graph *graph, Node *node, Error *error) {
    for (int i = 0; i < node->output_count; i++) {
        if (!tensor_type_check(&node->outputs[i].type, error))
            return FAIL_IN(error, "its result");
    }
    int view_depth = node->op->view ? graph->values.items[node->inputs[0].value].view_depth + 1 : 0;
    if (view_depth > VIEW_DEPTH_LIMIT)
        return FAIL(error, ERROR_INVALID, "a chain of views may be at most %d long", VIEW_DEPTH_LIMIT);
    int resident = -1;
    if (node->op->splice) {
        Value *target = &graph->values.items[node->inputs[0].value];
        if (!check_update(target, error))
            return false;
        target->superseded = true;
        resident = target->resident;
    }
    bool was_quantized = false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i].value < 0 ? NULL : &graph->values.items[node->inputs[i].value];
        was_quantized |= input && (input->was_quantized || tensor_type_is_quantized(&input->type));
    }
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        node->outputs[i].value = i < node->output_count ? graph->values.count + i : -1;
    for (int i = 0; i < node->output_count; i++) {
        Value value = {node->op->name,       node->outputs[i].type,    .node = graph->nodes.count,
                       .resident = resident, .view_depth = view_depth, .was_quantized = was_quantized};
        LIST_APPEND(&graph->arena, &graph->values, value);
    }
    LIST_APPEND(&graph->arena, &graph->nodes, node);
    return !graph->arena.failed || FAIL_NO_MEMORY(error);
}

Node *graph_create_node(Graph *graph, const Op *op, const int *inputs, int input_count, Error *error) {
    Node *node = ARENA_NEW(&graph->arena, Node, 1);
    if (!node) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    node->op = op;
    node->origin = graph->given_nodes;
    node->output_count = 1;
    return connect_inputs(graph, node, inputs, input_count, error) ? node : NULL;
}
