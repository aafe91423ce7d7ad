// The planner's outline: drafts the job for several numbers of workers, node by node, and takes the best
// draft.
#include "plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "core/numbers.h"
#include "plan/choose.h"
#include "plan/compute.h"
#include "plan/explain.h"
#include "plan/results.h"
#include "plan/slots.h"
#include "plan/update.h"

const char *const collective_names[COLLECTIVE_COUNT] = {"broadcast", "all_gather",     "all_to_all",
                                                        "reduce",    "reduce_scatter", "all_reduce"};

// Far above any real plan, and far below what would endanger the coordinator.
static const size_t plan_memory_limit = (size_t)2 << 30;

int64_t program_new_bytes(const Program *program) {
    int64_t bytes = 0;
    for (int i = 0; i < program->slots.count; i++) {
        if (program->slots.items[i].role != SLOT_HELD)
            bytes = add_saturating(bytes, program->slots.items[i].bytes);
    }
    return bytes;
}

static void pass_granules_back(Draft *draft, const Node *node, const Port *port) {
    int64_t granules[TENSOR_MAX_RANK];
    for (int axis = 0; axis < port->type.shape.rank; axis++) {
        const Axis *follows = &port->axes[axis];
        granules[axis] = node->op->splice ? draft->values[node->outputs[0].value].granules[axis] : 1;
        if (follows->divisor > 0)
            granules[axis] =
                max_i64(label_preferred_granule(draft, node, follows->label) / follows->divisor, 1);
    }
    if (node->op->view && shape_count(&node->outputs[0].type.shape) > 0)
        node->op->view->granules(node, draft->values[node->outputs[0].value].granules, granules);
    int64_t *wanted = draft->values[port->value].granules;
    for (int axis = 0; axis < port->type.shape.rank; axis++)
        wanted[axis] = least_common_multiple(wanted[axis], granules[axis]);
}

static bool is_wanted(const Draft *draft, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        if (draft->values[node->outputs[i].value].wanted && shape_count(&node->outputs[i].type.shape) > 0)
            return true;
    }
    return node->op->splice != NULL;
}

// Goes backward through the graph, to learn what each value is needed for.
static void look_ahead(Draft *draft) {
    for (int value = 0; value < draft->graph->values.count; value++) {
        for (int axis = 0; axis < TENSOR_MAX_RANK; axis++)
            draft->values[value].granules[axis] = 1;
    }
    for (int i = 0; i < draft->request->output_count; i++)
        draft->values[draft->request->outputs[i].value].wanted = true;
    for (int index = draft->graph->nodes.count - 1; index >= 0; index--) {
        const Node *node = draft->graph->nodes.items[index];
        for (int i = 0; i < node->input_count && is_wanted(draft, node); i++) {
            const Port *port = &node->inputs[i];
            if (!port_is_present(port))
                continue;
            draft->values[port->value].wanted = true;
            draft->values[port->value].consumed |=
                !node->op->view || draft->values[node->outputs[0].value].consumed;
            pass_granules_back(draft, node, port);
        }
    }
}

static void hold_residents(Draft *draft) {
    for (int value = 0; value < draft->plan->input_count; value++) {
        const PlanInput *input = &draft->request->inputs[value];
        for (int i = 0; i < input->piece_count; i++) {
            Piece piece = input->pieces[i];
            Slot slot = {SLOT_HELD, piece.buffer_bytes, piece.buffer};
            piece.slot = draft_add_slot(draft, piece.worker, &slot);
            piece.is_copy = false; // what it was copied from may not have been kept
            draft_add_piece(draft, value, &piece);
        }
    }
}

static void draft_node(Draft *draft, const Node *node) {
    if (node->op->splice) {
        update_node(draft, node);
        return;
    }
    Choice *choice = &draft->plan->strategy.choices[draft->node];
    NeedList shards = {0};
    if (draft->request->strategy) {
        *choice = draft->request->strategy->choices[draft->node];
        shards = shards_of_choice(draft, node, choice);
    }
    if (shards.count == 0) {
        *choice = choose_sharding(draft, node);
        shards = shards_of_choice(draft, node, choice);
    }
    if (draft_failed(draft))
        return;
    double seconds = predict_seconds(draft, node, &shards);
    draft->plan->seconds += seconds;
    explain_node(draft, node, choice, &shards, seconds);
    compute_node(draft, node, &shards);
}

// Without workers only what the coordinator stores can be an output.
static bool needs_workers(const Draft *draft) {
    for (int i = 0; i < draft->graph->nodes.count; i++) {
        if (is_wanted(draft, draft->graph->nodes.items[i]))
            return true;
    }
    for (int i = 0; i < draft->request->output_count; i++) {
        const PlanOutput *output = &draft->request->outputs[i];
        bool is_empty = shape_count(&draft_value(draft, output->value)->type.shape) == 0;
        if (!is_empty && !(output->download && draft_is_stored(draft, output->value)))
            return true;
    }
    return false;
}

static void write_draft(Draft *draft) {
    Plan *plan = draft->plan;
    look_ahead(draft);
    if (plan->worker_count == 0 && needs_workers(draft))
        error_set(draft->error, ERROR_UNAVAILABLE, "there is no worker");
    hold_residents(draft);
    for (draft->node = 0; draft->node < draft->graph->nodes.count && !draft_failed(draft); draft->node++) {
        const Node *node = draft->graph->nodes.items[draft->node];
        if (!node->op->view && is_wanted(draft, node))
            draft_node(draft, node);
    }
    draft->node = -1;
    results_finish(draft);
    if (draft_failed(draft))
        return;
    slots_assign(draft);
    for (int worker = 0; worker < plan->worker_count; worker++) {
        plan->computing_workers += draft->computes[worker];
        if (plan->programs[worker].steps.count > 0)
            plan->seconds += draft->cluster->to_coordinator.seconds;
    }
    explain_finish(draft);
}

// The workers, fastest first.
static int *rank_workers(Arena *arena, const ClusterProfile *cluster) {
    int *order = ARENA_NEW(arena, int, cluster->count);
    for (int worker = 0; order && worker < cluster->count; worker++) {
        double speed = cluster->workers[worker].operations_per_second[DTYPE_F32];
        int place = worker;
        for (; place > 0 && cluster->workers[order[place - 1]].operations_per_second[DTYPE_F32] < speed;
             place--)
            order[place] = order[place - 1];
        order[place] = worker;
    }
    return order;
}

static Plan *plan_for_width(const PlanRequest *request, int width, Error *error) {
    const Graph *graph = request->graph;
    *error = (Error){0};
    Plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
        return NULL;
    }
    plan->arena.limit = plan_memory_limit;
    plan->worker_count = request->cluster->count;
    while (plan->input_count < graph->values.count && graph->values.items[plan->input_count].node < 0)
        plan->input_count++;
    plan->programs = ARENA_NEW(&plan->arena, Program, plan->worker_count);
    plan->strategy = (Strategy){width, ARENA_NEW(&plan->arena, Choice, graph->nodes.count)};
    plan->inputs = ARENA_NEW(&plan->arena, PlannedInput, plan->input_count);
    plan->outputs = ARENA_NEW(&plan->arena, PlannedOutput, request->output_count);

    Draft draft = {.request = request,
                   .graph = graph,
                   .cluster = request->cluster,
                   .plan = plan,
                   .scratch.limit = plan_memory_limit,
                   .width = width,
                   .error = error};
    draft_init_emitter(&draft);
    draft.values = ARENA_NEW(&draft.scratch, ValueState, graph->values.count);
    draft.computes = ARENA_NEW(&draft.scratch, bool, plan->worker_count);
    draft.members = rank_workers(&draft.scratch, request->cluster);
    if (!draft_failed(&draft))
        write_draft(&draft);
    bool failed = draft_failed(&draft);
    arena_release(&draft.scratch);
    if (!failed)
        return plan;
    plan_destroy(plan);
    return NULL;
}

// The worker that the plan overfills the most, and by how many bytes; none are above 0 if it fits.
static int64_t worst_excess(const Plan *plan, const ClusterProfile *cluster, int *fullest) {
    int64_t worst = 0;
    for (int worker = 0; worker < plan->worker_count; worker++) {
        int64_t excess = program_new_bytes(&plan->programs[worker]) - cluster->workers[worker].memory_free;
        if (excess > worst) {
            worst = excess;
            *fullest = worker;
        }
    }
    return worst;
}

static bool is_better(const Plan *plan, const Plan *best, const ClusterProfile *cluster) {
    int ignored = 0;
    int64_t excess = worst_excess(plan, cluster, &ignored);
    int64_t best_excess = worst_excess(best, cluster, &ignored);
    return excess != best_excess ? excess < best_excess : plan->seconds < best->seconds;
}

static Plan *search_widths(const PlanRequest *request, Error *error) {
    int workers = request->cluster->count;
    Plan *best = plan_for_width(request, 1, error);
    for (int width = 2; best && width < 2 * workers; width *= 2) {
        Plan *plan = plan_for_width(request, (int)min_i64(width, workers), error);
        if (!plan || is_better(plan, best, request->cluster)) {
            plan_destroy(best);
            best = plan;
        } else {
            plan_destroy(plan);
        }
    }
    return best;
}

Plan *plan_create(const PlanRequest *request, Error *error) {
    int fullest = 0;
    if (request->strategy) {
        Plan *plan = plan_for_width(request, request->strategy->width, error);
        if (!plan || worst_excess(plan, request->cluster, &fullest) == 0)
            return plan;
        plan_destroy(plan);
    }
    PlanRequest afresh = *request;
    afresh.strategy = NULL;
    Plan *plan = search_widths(&afresh, error);
    if (!plan || worst_excess(plan, request->cluster, &fullest) == 0)
        return plan;
    int64_t needed = program_new_bytes(&plan->programs[fullest]);
    int64_t free = request->cluster->workers[fullest].memory_free;
    error_set(
        error, ERROR_OUT_OF_MEMORY,
        "the job does not fit in memory: worker %d would need %s (%lld bytes) and has %s (%lld bytes) free",
        fullest, bytes_text(needed).chars, (long long)needed, bytes_text(free).chars, (long long)free);
    plan_destroy(plan);
    return NULL;
}

void plan_destroy(Plan *plan) {
    if (!plan)
        return;
    arena_release(&plan->arena);
    free(plan);
}
