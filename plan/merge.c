#include "plan/merge.h"

#include <string.h>

#include "core/numbers.h"
#include "plan/exchange.h"

// Up to here latency is most of an exchange, so it is cheaper to give every worker all the parts than to
// scatter them and gather the result later.
enum {
    SMALL_REDUCTION_BYTES = 64 << 10
};

// The first free label with a granule for every worker, else the longest; -1 if none can be cut.
static int scatter_label(const Node *node, int workers) {
    int best = -1;
    int64_t best_granules = 1;
    for (int label = 0; label < node->space.rank && best_granules < workers; label++) {
        int64_t granules =
            node->space.dims[label] / max_i64(node->labels[label].granule, node->labels[label].least);
        if (node->labels[label].kind == LABEL_FREE && granules > best_granules) {
            best = label;
            best_granules = granules;
        }
    }
    return best;
}

// Decides which workers merge what.
static NeedList choose_mergers(Draft *draft, const Node *node, const NeedList *shards,
                               Collective *collective) {
    NeedList mergers = {0};
    int *workers = ARENA_NEW(&draft->scratch, int, shards->count);
    if (!workers)
        return mergers;
    for (int i = 0; i < shards->count; i++)
        workers[i] = shards->items[i].worker;
    int label = scatter_label(node, shards->count);
    if (label >= 0 &&
        tensor_type_bytes(&node->outputs[0].type) > SMALL_REDUCTION_BYTES / (shards->count - 1)) {
        *collective = COLLECTIVE_REDUCE_SCATTER;
        return shards_balanced(draft, node, label, workers, shards->count);
    }
    bool everywhere = draft->values[node->outputs[0].value].consumed;
    *collective = everywhere ? COLLECTIVE_ALL_REDUCE : COLLECTIVE_REDUCE;
    for (int i = 0; i < (everywhere ? shards->count : 1); i++) {
        Need merger = {workers[i], box_whole(&node->space)};
        LIST_APPEND(&draft->scratch, &mergers, merger);
    }
    return mergers;
}

static Operand new_stack(Draft *draft, int worker, const Port *port, const Box *box, int count) {
    Box part = port_box(port, box);
    Layout stacked = layout_dense(&part.shape);
    layout_insert_axis(&stacked, 0, count);
    Emitter *emitter = draft_emitter(draft, worker);
    return emitter->temporary(emitter, port->partial_dtype, &stacked.shape);
}

// Moves what a merger needs of one output's partial results into a stack.
static Operand stack_parts(Exchange *exchange, const Need *merger, const NeedList *shards, const Task *tasks,
                           int output) {
    const Port *port = &tasks[0].node->outputs[output];
    Box whole = box_whole(&port->type.shape);
    Box part = port_box(port, &merger->box);
    Operand stack = new_stack(exchange->draft, merger->worker, port, &merger->box, shards->count);
    for (int i = 0; i < shards->count; i++) {
        Location target = {merger->worker, operand_at(&stack, i)};
        Location source = {shards->items[i].worker, tasks[i].outputs[output]};
        source.operand.layout = layout_part(&source.operand.layout, &whole, &part);
        exchange_move(exchange, &target, &source);
    }
    return stack;
}

void merge_across_workers(Draft *draft, const Node *node, const NeedList *shards, const Task *partials) {
    Collective collective = COLLECTIVE_REDUCE;
    NeedList mergers = choose_mergers(draft, node, shards, &collective);
    Operand(*stacks)[OP_MAX_OUTPUTS] = arena_allocate(&draft->scratch, (size_t)mergers.count, sizeof *stacks);
    Exchange exchange = {.draft = draft};
    for (int i = 0; stacks && i < mergers.count; i++) {
        for (int output = 0; output < OP_MAX_OUTPUTS && node->outputs[output].partial_dtype != DTYPE_NONE;
             output++)
            stacks[i][output] = stack_parts(&exchange, &mergers.items[i], shards, partials, output);
    }
    exchange_finish(&exchange, collective);
    const Task *tasks = tasks_prepare(draft, node, &mergers, PHASE_MERGE);
    for (int i = 0; tasks && i < mergers.count; i++)
        node->op->merge(&tasks[i], stacks[i], draft_emitter(draft, mergers.items[i].worker));
}

// Aims the task's outputs at one place in the stacks, which are made anew for the first.
static void aim_at_stacks(Draft *draft, Accumulator *accumulator, int index, Task *task) {
    task->partial = true;
    for (int output = 0; output < OP_MAX_OUTPUTS; output++) {
        const Port *port = &task->node->outputs[output];
        if (port->partial_dtype == DTYPE_NONE)
            continue;
        if (index == 0)
            accumulator->stacks[output] = new_stack(draft, accumulator->worker, port, &task->box, 2);
        task->outputs[output] = operand_at(&accumulator->stacks[output], index);
    }
}

void accumulate(Draft *draft, Accumulator *accumulator, Task *part) {
    bool is_first = !accumulator->has_started;
    bool is_last = --accumulator->parts_left == 0;
    accumulator->has_started = true;
    if (is_first && is_last) {
        part->partial = accumulator->whole->partial;
        memcpy(part->outputs, accumulator->whole->outputs, sizeof part->outputs);
    } else {
        aim_at_stacks(draft, accumulator, is_first ? 0 : 1, part);
    }
    task_lower(draft, part, accumulator->worker);
    if (is_first || draft_failed(draft))
        return;
    Operand parts[OP_MAX_OUTPUTS];
    memcpy(parts, accumulator->stacks, sizeof parts);
    Task merged = *accumulator->whole;
    if (!is_last)
        aim_at_stacks(draft, accumulator, 0, &merged);
    merged.node->op->merge(&merged, parts, draft_emitter(draft, accumulator->worker));
}
