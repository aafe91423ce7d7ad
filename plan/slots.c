// The largest temporaries choose first, so that a small one never takes a buffer that a large one will need.
#include "plan/slots.h"

#include <stdlib.h>

#include "core/numbers.h"

enum {
    WORD_BITS = 64
};

// A slot as it was drafted, and the steps during which it is in use.
typedef struct {
    Slot slot;
    bool is_used;
    int first;
    int last;
    int number; // after the assignment
} Life;

typedef void Visitor(Life *lives, int *slot, int first, int last);

static void visit_slots(Program *program, Life *lives, Visitor *visit) {
    for (int index = 0; index < program->steps.count; index++) {
        Step *step = &program->steps.items[index];
        if (step->kind == STEP_KERNEL) {
            for (int i = 0; i < KERNEL_MAX_OPERANDS; i++) {
                if (operand_is_present(&step->kernel->operands[i]))
                    visit(lives, &step->kernel->operands[i].slot, index, index);
            }
        } else if (step->kind == STEP_EXCHANGE) {
            for (int i = 0; i < step->transfers.count; i++)
                visit(lives, &step->transfers.items[i].slot, index, index + step->overlapped);
        } else {
            visit(lives, &step->shipment->slot, index, index);
        }
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is a Visitor
static void note_use(Life *lives, int *slot, int first, int last) {
    Life *life = &lives[*slot];
    life->first = life->is_used ? life->first : first;
    life->last = (int)max_i64(life->last, last);
    life->is_used = true;
}

static void renumber(Life *lives, int *slot, int first, int last) {
    (void)first;
    (void)last;
    *slot = lives[*slot].number;
}

static int larger_first(const void *a, const void *b) {
    const Life *first = *(Life *const *)a;
    const Life *second = *(Life *const *)b;
    if (first->slot.bytes != second->slot.bytes)
        return first->slot.bytes > second->slot.bytes ? -1 : 1;
    return first < second ? -1 : 1;
}

// The bits of one word of a calendar, which has a bit for each step, that a life takes up.
static uint64_t days_in_word(const Life *life, int word) {
    uint64_t from_first =
        word == life->first / WORD_BITS ? UINT64_MAX << life->first % WORD_BITS : UINT64_MAX;
    uint64_t to_last =
        word == life->last / WORD_BITS ? UINT64_MAX >> (WORD_BITS - 1 - life->last % WORD_BITS) : UINT64_MAX;
    return from_first & to_last;
}

static bool try_to_book(uint64_t *calendar, const Life *life) {
    for (int word = life->first / WORD_BITS; word <= life->last / WORD_BITS; word++) {
        if (calendar[word] & days_in_word(life, word))
            return false;
    }
    for (int word = life->first / WORD_BITS; word <= life->last / WORD_BITS; word++)
        calendar[word] |= days_in_word(life, word);
    return true;
}

// The shared slots come first in the program, each with its calendar.
static void share_temporaries(Arena *arena, Program *program, Life **temporaries, int count) {
    LIST(uint64_t *) calendars = {0};
    qsort(temporaries, (size_t)count, sizeof(Life *), larger_first);
    for (int i = 0; i < count; i++) {
        Life *life = temporaries[i];
        while (life->number < calendars.count && !try_to_book(calendars.items[life->number], life))
            life->number++;
        if (life->number < calendars.count)
            continue;
        uint64_t *calendar = ARENA_NEW(arena, uint64_t, program->steps.count / WORD_BITS + 1);
        LIST_APPEND(arena, &calendars, calendar);
        if (arena->failed)
            return;
        try_to_book(calendar, life);
        program->slots.items[program->slots.count++] = life->slot;
    }
}

// Returns the lives, by drafted slot; NULL if the arena fails.
static Life *assign_program(Arena *arena, Program *program) {
    int count = program->slots.count;
    Life *lives = ARENA_NEW(arena, Life, count);
    Life **temporaries = ARENA_NEW(arena, Life *, count);
    if (!lives || !temporaries)
        return NULL;
    visit_slots(program, lives, note_use);
    int temporary_count = 0;
    for (int i = 0; i < count; i++) {
        lives[i].slot = program->slots.items[i];
        if (lives[i].is_used && lives[i].slot.role == SLOT_TEMPORARY)
            temporaries[temporary_count++] = &lives[i];
    }
    program->slots.count = 0;
    share_temporaries(arena, program, temporaries, temporary_count);
    for (int i = 0; i < count; i++) {
        if (lives[i].is_used && lives[i].slot.role != SLOT_TEMPORARY) {
            lives[i].number = program->slots.count++;
            program->slots.items[lives[i].number] = lives[i].slot;
        }
    }
    visit_slots(program, lives, renumber);
    return lives;
}

static void renumber_pieces(Placement *pieces, Life *const *lives) {
    for (int i = 0; i < pieces->count; i++)
        pieces->items[i].slot = lives[pieces->items[i].worker][pieces->items[i].slot].number;
}

void slots_assign(Draft *draft) {
    Plan *plan = draft->plan;
    Life **lives = ARENA_NEW(&draft->scratch, Life *, plan->worker_count);
    for (int worker = 0; lives && worker < plan->worker_count; worker++)
        lives[worker] = assign_program(&draft->scratch, &plan->programs[worker]);
    if (draft_failed(draft))
        return;
    for (int i = 0; i < plan->input_count; i++)
        renumber_pieces(&plan->inputs[i].pieces, lives);
    for (int i = 0; i < draft->request->output_count; i++)
        renumber_pieces(&plan->outputs[i].kept, lives);
}
