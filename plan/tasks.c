#include "plan/tasks.h"

#include "core/numbers.h"

static size_t port_count(const Node *node) {
    return (size_t)max_i64(node->input_count, OP_MAX_NAMED_INPUTS);
}

Task *tasks_create(Draft *draft, const Node *node, const NeedList *shards, Phase phase) {
    Task *tasks = ARENA_NEW(&draft->scratch, Task, shards->count);
    Operand *operands = ARENA_NEW(&draft->scratch, Operand, (size_t)shards->count * port_count(node));
    if (draft_failed(draft))
        return NULL;
    for (int i = 0; i < shards->count; i++)
        tasks[i] = (Task){node, shards->items[i].box, operands + (size_t)i * port_count(node),
                          .partial = phase == PHASE_PARTIAL};
    return tasks;
}

// Ops see a task's inputs as constant; the planner made them.
void task_set_input(Task *task, int input, const Operand *operand) {
    ((Operand *)task->inputs)[input] = *operand;
}

void tasks_fetch(Draft *draft, Task *tasks, const NeedList *shards, Phase phase, int input) {
    const Port *port = &tasks[0].node->inputs[input];
    if (!port_is_present(port) || (phase != PHASE_WHOLE && port->only_in_merge != (phase == PHASE_MERGE)))
        return;
    Need *needs = ARENA_NEW(&draft->scratch, Need, shards->count);
    if (draft_failed(draft))
        return;
    for (int i = 0; i < shards->count; i++)
        needs[i] = (Need){shards->items[i].worker, port_box(port, &shards->items[i].box)};
    fetch(draft, port->value, needs, shards->count);
    for (int i = 0; i < shards->count; i++)
        task_set_input(&tasks[i], input, &needs[i].operand);
}

void task_add_outputs(Draft *draft, Task *task, int worker) {
    for (int output = 0; output < OP_MAX_OUTPUTS; output++) {
        const Port *port = &task->node->outputs[output];
        Box box = port_box(port, &task->box);
        if (task->partial && port->partial_dtype != DTYPE_NONE) {
            Emitter *emitter = draft_emitter(draft, worker);
            task->outputs[output] = emitter->temporary(emitter, port->partial_dtype, &box.shape);
        } else if (!task->partial && port->value >= 0) {
            Piece piece = draft_new_piece(draft, port->value, worker, &box);
            draft_add_piece(draft, port->value, &piece);
            task->outputs[output] = piece_location(&piece, port->type.dtype, &box).operand;
        }
    }
}

Task *tasks_prepare(Draft *draft, const Node *node, const NeedList *shards, Phase phase) {
    Task *tasks = tasks_create(draft, node, shards, phase);
    for (int input = 0; tasks && input < node->input_count; input++)
        tasks_fetch(draft, tasks, shards, phase, input);
    for (int i = 0; tasks && i < shards->count; i++)
        task_add_outputs(draft, &tasks[i], shards->items[i].worker);
    return draft_failed(draft) ? NULL : tasks;
}

static void narrow_operand(Operand *operand, const Port *port, const Box *whole, const Box *part) {
    Box held = port_box(port, whole);
    Box wanted = port_box(port, part);
    if (operand_is_present(operand))
        operand->layout = layout_part(&operand->layout, &held, &wanted);
}

bool task_narrow(Draft *draft, const Task *task, const Box *box, Task *part) {
    const Node *node = task->node;
    Operand *inputs = arena_copy(&draft->scratch, task->inputs, port_count(node) * sizeof(Operand));
    if (!inputs)
        return false;
    *part = *task;
    part->box = *box;
    part->inputs = inputs;
    for (int i = 0; i < node->input_count; i++)
        narrow_operand(&inputs[i], &node->inputs[i], &task->box, box);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        narrow_operand(&part->outputs[i], &node->outputs[i], &task->box, box);
    return true;
}

void task_lower(Draft *draft, const Task *task, int worker) {
    if (draft_failed(draft))
        return;
    draft->computes[worker] = true;
    task->node->op->lower(task, draft_emitter(draft, worker));
}
