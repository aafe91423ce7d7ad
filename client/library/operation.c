// Adds any op to a graph, by its name.
#include "client/library/graph.h"
#include "ops/graph.h"
#include "ops/table.h"

plait_attribute plait_attribute_integer(const char *name, int64_t value) {
    return (plait_attribute){name, PLAIT_ATTRIBUTE_INTEGER, .integer = value};
}

plait_attribute plait_attribute_number(const char *name, double value) {
    return (plait_attribute){name, PLAIT_ATTRIBUTE_NUMBER, .number = value};
}

plait_attribute plait_attribute_flag(const char *name, bool value) {
    return (plait_attribute){name, PLAIT_ATTRIBUTE_FLAG, .integer = value};
}

plait_attribute plait_attribute_text(const char *name, const char *value) {
    return (plait_attribute){name, PLAIT_ATTRIBUTE_TEXT, .text = value};
}

plait_attribute plait_attribute_integers(const char *name, int count, const int64_t *values) {
    return (plait_attribute){name, PLAIT_ATTRIBUTE_INTEGERS, .integer = count, .integers = values};
}

static bool copy_setting(Arena *arena, const plait_attribute *given, Setting *setting, Error *error) {
    if (!check_given(given->name, "name of an attribute", error))
        return false;
    *setting =
        (Setting){arena_copy_text(arena, given->name), .integer = given->integer, .number = given->number};
    switch (given->type) {
    case PLAIT_ATTRIBUTE_INTEGER:
        setting->type = SETTING_INTEGER;
        return true;
    case PLAIT_ATTRIBUTE_NUMBER:
        setting->type = SETTING_NUMBER;
        return true;
    case PLAIT_ATTRIBUTE_FLAG:
        setting->type = SETTING_FLAG;
        return true;
    case PLAIT_ATTRIBUTE_TEXT:
        if (!check_given(given->text, "text", error))
            return FAIL_IN(error, "%s", given->name);
        setting->type = SETTING_TEXT;
        setting->text = arena_copy_text(arena, given->text);
        return true;
    case PLAIT_ATTRIBUTE_INTEGERS:
        if (!check_list(given->integer, given->integers, "integers", error))
            return FAIL_IN(error, "%s", given->name);
        if (given->integer > TENSOR_MAX_RANK)
            return FAIL(error, ERROR_INVALID, "%s has more than %d integers", given->name, TENSOR_MAX_RANK);
        setting->type = SETTING_INTEGERS;
        setting->integer = 0;
        setting->integer_count = (size_t)given->integer;
        setting->integers = arena_copy(arena, given->integers, setting->integer_count * sizeof(int64_t));
        return true;
    }
    return FAIL(error, ERROR_INVALID, "attribute '%s' has an unknown type", given->name);
}

static bool copy_settings(Arena *arena, Operation *operation, const plait_attribute *attributes,
                          Error *error) {
    if (!check_list(operation->setting_count, attributes, "attributes", error))
        return false;
    operation->settings = ARENA_NEW(arena, Setting, operation->setting_count);
    for (int i = 0; operation->settings && i < operation->setting_count; i++) {
        if (!copy_setting(arena, &attributes[i], &operation->settings[i], error))
            return false;
    }
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static bool check_input(const plait_graph *graph, const plait_tensor *input, Error *error) {
    if (input->graph != graph)
        return FAIL(error, ERROR_INVALID, "its inputs must all be of one graph");
    if (input->use && input->use->latest != input)
        return FAIL(error, ERROR_INVALID,
                    "an earlier step has changed this resident; use that step's result");
    return true;
}

static bool connect_inputs(plait_graph *graph, Operation *operation, plait_tensor *const *inputs,
                           Error *error) {
    operation->inputs = ARENA_NEW(&graph->arena, plait_tensor *, operation->input_count);
    if (!operation->inputs)
        return FAIL_NO_MEMORY(error);
    DType others = DTYPE_NONE;
    for (int i = 0; i < operation->input_count; i++) {
        if (inputs[i] && !check_input(graph, inputs[i], error))
            return FAIL_IN(error, "%s", operation->op->name);
        if (inputs[i] && inputs[i]->kind != TENSOR_SCALAR)
            others =
                others == DTYPE_NONE ? inputs[i]->type.dtype : dtype_promote(others, inputs[i]->type.dtype);
    }
    for (int i = 0; i < operation->input_count; i++) {
        bool is_scalar = inputs[i] && inputs[i]->kind == TENSOR_SCALAR;
        operation->inputs[i] =
            is_scalar ? scalar_convert(inputs[i], operation->op, others, error) : inputs[i];
        if (is_scalar && !operation->inputs[i])
            return false;
    }
    return true;
}

// Runs the op's own checks, on a graph of just this node.
static const Node *describe(const Operation *operation, Graph *checked, Error *error) {
    int *values = ARENA_NEW(&checked->arena, int, operation->input_count);
    if (!values) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    for (int i = 0; i < operation->input_count; i++) {
        const plait_tensor *input = operation->inputs[i];
        values[i] = input ? graph_add_input(checked, "", &input->stored, input->use != NULL, error) : -1;
        if (input && values[i] < 0)
            return NULL;
        // Only the coordinator sees where a computed tensor comes from.
        if (input)
            checked->values.items[values[i]].was_quantized = input->kind == TENSOR_COMPUTED;
    }
    return graph_add_node(checked, operation->op, values, operation->input_count, operation->settings,
                          operation->setting_count, error);
}

static bool add_outputs(plait_graph *graph, Operation *operation, const Graph *checked, const Node *node,
                        Error *error) {
    operation->output_count = node->output_count;
    for (int i = 0; i < node->output_count; i++) {
        TensorType type = graph_value_type(checked, node->outputs[i].value);
        plait_tensor *output = tensor_create(graph, TENSOR_COMPUTED, &type, error);
        if (!output)
            return false;
        output->operation = operation;
        for (int j = 0; j < operation->input_count; j++)
            output->follows_resident |= operation->inputs[j] && operation->inputs[j]->follows_resident;
        if (operation->op->splice) {
            output->use = operation->inputs[0]->use;
            output->use->latest = output;
        }
        operation->outputs[i] = output;
    }
    return true;
}

// `given` has the op and the counts.
static plait_tensor *add_operation(plait_graph *graph, const Operation *given, plait_tensor *const *inputs,
                                   const plait_attribute *attributes) {
    Error error;
    if (!check_list(given->input_count, inputs, "inputs", &error))
        return tensor_failed(graph, &error);
    for (int i = 0; i < given->input_count; i++) {
        if (inputs[i] && inputs[i]->kind == TENSOR_FAILED)
            return inputs[i];
    }
    Operation *operation = graph ? arena_copy(&graph->arena, given, sizeof *given) : NULL;
    if (!operation)
        return tensor_failed(graph, &(Error){ERROR_OUT_OF_MEMORY, "out of host memory"});
    operation->order = graph->operation_count++;
    bool is_connected = (copy_settings(&graph->arena, operation, attributes, &error) ||
                         FAIL_IN(&error, "%s", given->op->name)) &&
                        connect_inputs(graph, operation, inputs, &error);
    Graph checked = {0};
    const Node *node = is_connected ? describe(operation, &checked, &error) : NULL;
    bool is_added = node && add_outputs(graph, operation, &checked, node, &error);
    graph_release(&checked);
    return is_added ? operation->outputs[0] : tensor_failed(graph, &error);
}

plait_tensor *plait_op(plait_graph *graph, const char *name, int input_count, plait_tensor *const *inputs,
                       int attribute_count, const plait_attribute *attributes) {
    Error error;
    const Op *op = check_given(name, "op's name", &error) ? op_find(name, &error) : NULL;
    if (!op)
        return tensor_failed(graph, &error);
    Operation given = {.op = op, .input_count = input_count, .setting_count = attribute_count};
    plait_tensor *output = add_operation(graph, &given, inputs, attributes);
    if (graph && op->splice)
        LIST_APPEND(&graph->arena, &graph->steps, output);
    return output;
}

plait_tensor *plait_op_output(plait_tensor *tensor, int index) {
    if (tensor && tensor->kind == TENSOR_FAILED)
        return tensor;
    if (tensor && tensor->operation && index >= 0 && index < tensor->operation->output_count)
        return tensor->operation->outputs[index];
    Error error;
    error_set(&error, ERROR_INVALID, "the tensor was not made by an op with an output %d", index);
    return tensor_failed(tensor ? tensor->graph : NULL, &error);
}
