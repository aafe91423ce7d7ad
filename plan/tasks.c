#include "plan/tasks.h"

#include <math.h>

#include "core/numbers.h"

// Of a worker's free memory, what the temporaries of one lowering may take, such as integers made floats.
static const double temporary_share = 1.0 / 16;
enum {
    MOST_PARTS = 256
};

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

// An emitter that only adds up the temporaries.
typedef struct {
    Emitter emitter;
    double bytes;
} Tally;

static Operand tally_temporary(Emitter *emitter, DType dtype, const Shape *shape) {
    ((Tally *)emitter)->bytes += (double)shape_count(shape) * (double)dtype_size(dtype);
    return (Operand){dtype, .layout = layout_dense(shape)};
}

static void ignore_kernel(Emitter *emitter, const Kernel *kernel) {
    (void)emitter;
    (void)kernel;
}

static double temporary_bytes(const Task *task) {
    Tally tally = {{tally_temporary, ignore_kernel}};
    task->node->op->lower(task, &tally.emitter);
    return tally.bytes;
}

// The free label whose halving saves most of the temporaries; -1 if none saves much.
static int find_saving_label(Draft *draft, const Task *task, double bytes) {
    int best = -1;
    bytes *= 0.75;
    for (int label = 0; label < task->box.shape.rank; label++) {
        const Label *about = &task->node->labels[label];
        Box box = task->box;
        box.shape.dims[label] = box.shape.dims[label] / 2 / about->granule * about->granule;
        Task half;
        if (about->kind != LABEL_FREE || about->least > 1 || box.shape.dims[label] == 0 ||
            !task_narrow(draft, task, &box, &half) || temporary_bytes(&half) >= bytes)
            continue;
        best = label;
        bytes = temporary_bytes(&half);
    }
    return best;
}

// Ops write dense outputs.
static void lower_part(const Task *part, Emitter *emitter) {
    Task dense = *part;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const Operand *out = &part->outputs[i];
        if (operand_is_present(out) && !layout_is_dense(&out->layout))
            dense.outputs[i] = emitter->temporary(emitter, out->dtype, &out->layout.shape);
    }
    part->node->op->lower(&dense, emitter);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (dense.outputs[i].slot != part->outputs[i].slot)
            emit_copy(emitter, &part->outputs[i], &dense.outputs[i]);
    }
}

static void lower_in_parts(Draft *draft, const Task *task, int worker, int label, int64_t parts) {
    int64_t stop = box_stop(&task->box, label);
    int64_t step = round_up(divide_up(task->box.shape.dims[label], parts), task->node->labels[label].granule);
    for (int64_t start = task->box.start[label]; start < stop; start += step) {
        Box box = task->box;
        box_set_range(&box, label, start, min_i64(start + step, stop));
        Task part;
        if (task_narrow(draft, task, &box, &part))
            lower_part(&part, draft_emitter(draft, worker));
    }
}

void task_lower(Draft *draft, const Task *task, int worker) {
    if (draft_failed(draft))
        return;
    draft->computes[worker] = true;
    Program *program = &draft->plan->programs[worker];
    int first_slot = program->slots.count;
    int first_step = program->steps.count;
    task->node->op->lower(task, draft_emitter(draft, worker));
    double bytes = 0;
    for (int slot = first_slot; slot < program->slots.count; slot++)
        bytes += (double)program->slots.items[slot].bytes;
    double allowed = temporary_share * fmax(draft_memory_left(draft, worker), 1);
    int label = bytes > allowed ? find_saving_label(draft, task, bytes) : -1;
    if (label < 0)
        return;
    program->slots.count = first_slot;
    program->steps.count = first_step;
    lower_in_parts(draft, task, worker, label, (int64_t)fmin(ceil(bytes / allowed), MOST_PARTS));
}
