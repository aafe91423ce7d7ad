#include "plan/growth.h"

#include <string.h>

#include "core/numbers.h"

// Confirming costs as much as planning one turn.
enum {
    LEAST_TURNS = 3
};

// So that no number overflows on its way to the last turn.
static const int64_t most_rate = TENSOR_MAX_BYTES / GROWTH_MOST_TURNS;

// A walk through two plans that notes in the first where their numbers differ.
typedef struct {
    Plan *plan;
    bool must_be_equal;
    bool are_unlike; // they differ in more than what may drift
} Comparison;

static void require(Comparison *comparison, bool holds) {
    comparison->are_unlike |= !holds;
}

// Returns whether the number drifts.
static bool compare_number(Comparison *comparison, int64_t *number, int64_t before) {
    Drift drift;
    drift.number = number;
    if (*number == before)
        return false;
    if (comparison->must_be_equal || __builtin_sub_overflow(*number, before, &drift.rate) ||
        drift.rate < -most_rate || drift.rate > most_rate || *number < -TENSOR_MAX_BYTES ||
        *number > TENSOR_MAX_BYTES) {
        comparison->are_unlike = true;
        return false;
    }
    LIST_APPEND(&comparison->plan->arena, &comparison->plan->drifts, drift);
    return true;
}

static void compare_numbers(Comparison *comparison, int64_t *numbers, const int64_t *before, int count) {
    for (int i = 0; i < count; i++)
        compare_number(comparison, &numbers[i], before[i]);
}

static void compare_variable(Comparison *comparison, Program *program, const Program *before,
                             Variable variable) {
    if (compare_number(comparison, program_variable(program, &variable),
                       *program_variable(before, &variable)))
        LIST_APPEND(&comparison->plan->arena, &program->variables, variable);
}

static void compare_kernels(Comparison *comparison, Program *program, const Program *before, int step) {
    const Kernel *kernel = program->steps.items[step].kernel;
    const Kernel *other = before->steps.items[step].kernel;
    require(comparison, kernel->kind == other->kind);
    for (int i = 0; i < KERNEL_MAX_OPERANDS; i++) {
        const Operand *operand = &kernel->operands[i];
        require(comparison, operand->dtype == other->operands[i].dtype);
        if (!operand_is_present(operand))
            continue;
        require(comparison, operand->slot == other->operands[i].slot &&
                                operand->layout.shape.rank == other->operands[i].layout.shape.rank);
        compare_variable(comparison, program, before, (Variable){step, VARIABLE_OFFSET, i});
        for (int axis = 0; axis < operand->layout.shape.rank; axis++) {
            compare_variable(comparison, program, before, (Variable){step, VARIABLE_SIZE, i, axis});
            compare_variable(comparison, program, before, (Variable){step, VARIABLE_STRIDE, i, axis});
        }
    }
    for (int word = 0; word < KERNEL_PARAMETER_WORDS; word++)
        compare_variable(comparison, program, before, (Variable){step, VARIABLE_PARAMETER, .index = word});
}

static bool transfers_equal(const TransferList *first, const TransferList *second) {
    bool are_equal = first->count == second->count;
    for (int i = 0; are_equal && i < first->count; i++) {
        const Transfer *a = &first->items[i];
        const Transfer *b = &second->items[i];
        are_equal = a->kind == b->kind && a->peer == b->peer && a->slot == b->slot &&
                    a->offset == b->offset && a->bytes == b->bytes;
    }
    return are_equal;
}

static bool shipments_equal(const Shipment *a, const Shipment *b) {
    return a->tensor == b->tensor && a->slot == b->slot && a->offset == b->offset &&
           box_equal(&a->box, &b->box);
}

// Only kernels may drift. A job that moves more with each turn is not held up by its planning.
static void compare_programs(Comparison *comparison, Program *program, const Program *before) {
    require(comparison,
            program->slots.count == before->slots.count && program->steps.count == before->steps.count);
    for (int i = 0; i < program->slots.count && !comparison->are_unlike; i++) {
        const Slot *slot = &program->slots.items[i];
        const Slot *other = &before->slots.items[i];
        require(comparison,
                slot->role != SLOT_KEPT && slot->role == other->role && slot->buffer == other->buffer);
    }
    for (int i = 0; i < program->steps.count && !comparison->are_unlike; i++) {
        const Step *step = &program->steps.items[i];
        const Step *other = &before->steps.items[i];
        if (step->kind != other->kind || step->overlapped != other->overlapped)
            comparison->are_unlike = true;
        else if (step->kind == STEP_KERNEL)
            compare_kernels(comparison, program, before, i);
        else if (step->kind == STEP_EXCHANGE)
            require(comparison, transfers_equal(&step->transfers, &other->transfers));
        else
            require(comparison, shipments_equal(step->shipment, other->shipment));
    }
}

static bool share_buffer(const Piece *a, const Piece *b) {
    return a->worker == b->worker && a->buffer == b->buffer && a->room_axis == b->room_axis &&
           memcmp(a->layout.strides, b->layout.strides, (size_t)a->box.shape.rank * sizeof(int64_t)) == 0;
}

static void compare_inputs(Comparison *comparison, PlannedInput *input, const PlannedInput *before) {
    require(comparison, input->pieces.count == before->pieces.count);
    int rank = input->shape.rank;
    compare_numbers(comparison, input->shape.dims, before->shape.dims, rank);
    for (int i = 0; i < input->pieces.count && !comparison->are_unlike; i++) {
        Piece *piece = &input->pieces.items[i];
        const Piece *other = &before->pieces.items[i];
        require(comparison, share_buffer(piece, other));
        compare_numbers(comparison, piece->box.start, other->box.start, rank);
        compare_numbers(comparison, piece->box.shape.dims, other->box.shape.dims, rank);
        compare_numbers(comparison, piece->layout.shape.dims, other->layout.shape.dims, rank);
        compare_number(comparison, &piece->layout.offset, other->layout.offset);
        compare_number(comparison, &piece->room, other->room);
        compare_number(comparison, &piece->reclaimed, other->reclaimed);
    }
}

static void compare_results(Comparison *comparison, const Plan *before) {
    Plan *plan = comparison->plan;
    require(comparison,
            plan->edits.count == before->edits.count && plan->downloads.count == before->downloads.count);
    for (int i = 0; i < plan->edits.count && !comparison->are_unlike; i++) {
        Edit *edit = &plan->edits.items[i];
        const Edit *other = &before->edits.items[i];
        require(comparison, edit->inserted == other->inserted && edit->download == other->download);
        compare_number(comparison, &edit->splice.start, other->splice.start);
        compare_number(comparison, &edit->splice.stop, other->splice.stop);
    }
    for (int i = 0; i < plan->downloads.count && !comparison->are_unlike; i++)
        require(comparison,
                shape_equal(&plan->downloads.items[i].type.shape, &before->downloads.items[i].type.shape));
    for (int i = 0; i < plan->output_count; i++)
        require(comparison, shape_equal(&plan->outputs[i].type.shape, &before->outputs[i].type.shape));
    for (int i = 0; i < plan->input_count; i++)
        compare_inputs(comparison, &plan->inputs[i], &before->inputs[i]);
}

static bool are_alike(Plan *plan, const Plan *before, bool must_be_equal) {
    Comparison comparison = {plan, must_be_equal, .are_unlike = plan->sizes.count != before->sizes.count};
    // While nothing shrinks, no turn needs larger temporaries than the last.
    for (int i = 0; i < plan->sizes.count && !comparison.are_unlike; i++) {
        require(&comparison, plan->sizes.items[i] >= before->sizes.items[i]);
        compare_number(&comparison, &plan->sizes.items[i], before->sizes.items[i]);
    }
    compare_results(&comparison, before);
    for (int worker = 0; worker < plan->worker_count; worker++)
        compare_programs(&comparison, &plan->programs[worker], &before->programs[worker]);
    return !comparison.are_unlike && !plan->arena.failed;
}

static void move_by(Plan *plan, int64_t turns) {
    for (int i = 0; i < plan->drifts.count; i++)
        *plan->drifts.items[i].number += turns * plan->drifts.items[i].rate;
}

// How many more turns find room in every piece.
static int64_t turns_with_room(const Plan *plan, const Plan *before) {
    int64_t turns = GROWTH_MOST_TURNS;
    for (int input = 0; input < plan->input_count; input++) {
        const Placement *pieces = &plan->inputs[input].pieces;
        for (int i = 0; i < pieces->count; i++) {
            int64_t taken = before->inputs[input].pieces.items[i].room - pieces->items[i].room;
            if (taken > 0)
                turns = min_i64(turns, pieces->items[i].room / taken);
        }
    }
    return turns;
}

static void adopt(Plan *plan, const Plan *last, int64_t turns) {
    for (int worker = 0; worker < plan->worker_count; worker++) {
        Program *program = &plan->programs[worker];
        for (int i = 0; i < program->slots.count; i++)
            program->slots.items[i].bytes =
                max_i64(program->slots.items[i].bytes, last->programs[worker].slots.items[i].bytes);
    }
    plan->turns_left = turns;
    plan->seconds_per_turn = (last->seconds - plan->seconds) / (double)turns;
}

static bool confirm(Plan *plan, int64_t turns, PlanNextTurn *plan_next_turn, void *context) {
    move_by(plan, turns - 1);
    Plan *last = plan_next_turn(context, plan);
    move_by(plan, 1);
    bool holds = last && are_alike(plan, last, true);
    move_by(plan, -turns);
    if (holds)
        adopt(plan, last, turns);
    plan_destroy(last);
    return holds;
}

bool growth_leaves(const PlannedInput *planned, const Shape *shape, const Piece *pieces, int piece_count) {
    bool matches = shape_equal(&planned->shape, shape) && planned->pieces.count == piece_count;
    for (int i = 0; matches && i < piece_count; i++) {
        const Piece *left = &planned->pieces.items[i];
        matches = share_buffer(left, &pieces[i]) && box_equal(&left->box, &pieces[i].box) &&
                  left->layout.offset == pieces[i].layout.offset &&
                  left->room + left->reclaimed == pieces[i].room;
    }
    return matches;
}

int64_t growth_extend(Plan *plan, const Plan *before, int64_t most_turns, PlanNextTurn *plan_next_turn,
                      void *context) {
    int64_t turns = are_alike(plan, before, false) ? min_i64(turns_with_room(plan, before), most_turns) : 0;
    if (turns >= LEAST_TURNS && confirm(plan, turns, plan_next_turn, context))
        return 0;
    plan->drifts.count = 0;
    for (int worker = 0; worker < plan->worker_count; worker++)
        plan->programs[worker].variables.count = 0;
    return turns >= LEAST_TURNS ? turns : 0;
}

void growth_advance(Plan *plan) {
    move_by(plan, 1);
    plan->seconds += plan->seconds_per_turn;
    plan->turns_left--;
}
