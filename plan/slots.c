#include "plan/slots.h"

#include "core/numbers.h"

typedef struct {
    Draft *draft;
    Program *program;
    const Slot *drafted; // the slots before renumbering
    int *last_step;      // by drafted slot
    int *assigned;       // by drafted slot: 1 + its new number, or 0
    int *busy_until;     // by new slot: the last step that uses it so far
    int step;
} Assignment;

typedef void Visitor(Assignment *assignment, int *slot);

static void visit_slots(Assignment *assignment, Visitor *visit) {
    for (assignment->step = 0; assignment->step < assignment->program->steps.count; assignment->step++) {
        Step *step = &assignment->program->steps.items[assignment->step];
        if (step->kind == STEP_KERNEL) {
            for (int i = 0; i < KERNEL_MAX_OPERANDS; i++) {
                if (operand_is_present(&step->kernel->operands[i]))
                    visit(assignment, &step->kernel->operands[i].slot);
            }
        } else if (step->kind == STEP_EXCHANGE) {
            for (int i = 0; i < step->transfers.count; i++)
                visit(assignment, &step->transfers.items[i].slot);
        } else {
            visit(assignment, &step->shipment->slot);
        }
    }
}

static void note_use(Assignment *assignment,
                     int *slot) { // NOLINT(readability-non-const-parameter): a Visitor
    int last = assignment->step + assignment->program->steps.items[assignment->step].overlapped;
    assignment->last_step[*slot] = (int)max_i64(assignment->last_step[*slot], last);
}

// The smallest idle temporary that is large enough, else the largest; -1 if none is idle.
static int find_idle(const Assignment *assignment, int64_t bytes) {
    const Slot *slots = assignment->program->slots.items;
    int best = -1;
    for (int i = 0; i < assignment->program->slots.count; i++) {
        if (slots[i].role != SLOT_TEMPORARY || assignment->busy_until[i] >= assignment->step)
            continue;
        if (best < 0 ||
            (slots[best].bytes < bytes ? slots[i].bytes > slots[best].bytes
                                       : slots[i].bytes >= bytes && slots[i].bytes < slots[best].bytes))
            best = i;
    }
    return best;
}

static void assign(Assignment *assignment, int *slot) {
    Program *program = assignment->program;
    if (assignment->assigned[*slot] == 0) {
        const Slot *wanted = &assignment->drafted[*slot];
        int index = wanted->role == SLOT_TEMPORARY ? find_idle(assignment, wanted->bytes) : -1;
        if (index < 0) {
            index = program->slots.count++;
            program->slots.items[index] = *wanted;
        }
        program->slots.items[index].bytes = max_i64(program->slots.items[index].bytes, wanted->bytes);
        assignment->busy_until[index] = assignment->last_step[*slot];
        assignment->assigned[*slot] = index + 1;
    }
    *slot = assignment->assigned[*slot] - 1;
}

static void renumber_pieces(Placement *pieces, int *const *assigned) {
    for (int i = 0; i < pieces->count; i++)
        pieces->items[i].slot = assigned[pieces->items[i].worker][pieces->items[i].slot] - 1;
}

void slots_assign(Draft *draft) {
    Plan *plan = draft->plan;
    int **assigned = ARENA_NEW(&draft->scratch, int *, plan->worker_count);
    for (int worker = 0; worker < plan->worker_count; worker++) {
        Program *program = &plan->programs[worker];
        int count = program->slots.count;
        Assignment assignment = {
            .draft = draft,
            .program = program,
            .drafted = arena_copy(&draft->scratch, program->slots.items, (size_t)count * sizeof(Slot)),
            .last_step = ARENA_NEW(&draft->scratch, int, count),
            .assigned = ARENA_NEW(&draft->scratch, int, count),
            .busy_until = ARENA_NEW(&draft->scratch, int, count),
        };
        if (draft_failed(draft))
            return;
        program->slots.count = 0;
        visit_slots(&assignment, note_use);
        visit_slots(&assignment, assign);
        assigned[worker] = assignment.assigned;
    }
    for (int i = 0; i < plan->input_count; i++)
        renumber_pieces(&plan->inputs[i].pieces, assigned);
    for (int i = 0; i < draft->request->output_count; i++)
        renumber_pieces(&plan->outputs[i].kept, assigned);
}
