#include "plan/compute.h"

#include "core/numbers.h"
#include "plan/exchange.h"

// Up to here latency is most of an exchange, so it is cheaper to give every worker all the parts than to
// scatter them and gather the result later.
enum {
    SMALL_REDUCTION_BYTES = 64 << 10
};

typedef enum {
    PHASE_WHOLE,
    PHASE_PARTIAL,
    PHASE_MERGE
} Phase;

static Operand new_output(Draft *draft, const Port *port, const Need *shard, Phase phase) {
    Box box = port_box(port, &shard->box);
    if (phase == PHASE_PARTIAL && port->partial_dtype != DTYPE_NONE) {
        Emitter *emitter = draft_emitter(draft, shard->worker);
        return emitter->temporary(emitter, port->partial_dtype, &box.shape);
    }
    if (phase == PHASE_PARTIAL || port->value < 0)
        return (Operand){0};
    Piece piece = draft_new_piece(draft, port->value, shard->worker, &box);
    draft_add_piece(draft, port->value, &piece);
    return piece_location(&piece, port->type.dtype, &box).operand;
}

// One task for each shard, with the inputs of that phase fetched. NULL on failure.
static Task *prepare_tasks(Draft *draft, const Node *node, const NeedList *shards, Phase phase) {
    int ports = (int)max_i64(node->input_count, OP_MAX_NAMED_INPUTS);
    Task *tasks = ARENA_NEW(&draft->scratch, Task, shards->count);
    Operand *operands = ARENA_NEW(&draft->scratch, Operand, (size_t)shards->count * (size_t)ports);
    Need *needs = ARENA_NEW(&draft->scratch, Need, shards->count);
    for (int input = 0; input < node->input_count && !draft_failed(draft); input++) {
        const Port *port = &node->inputs[input];
        if (!port_is_present(port) || (phase != PHASE_WHOLE && port->only_in_merge != (phase == PHASE_MERGE)))
            continue;
        for (int i = 0; i < shards->count; i++)
            needs[i] = (Need){shards->items[i].worker, port_box(port, &shards->items[i].box)};
        fetch(draft, port->value, needs, shards->count);
        for (int i = 0; i < shards->count; i++)
            operands[(ptrdiff_t)i * ports + input] = needs[i].operand;
    }
    for (int i = 0; i < shards->count && !draft_failed(draft); i++) {
        tasks[i] = (Task){node, shards->items[i].box, &operands[(ptrdiff_t)i * ports],
                          .partial = phase == PHASE_PARTIAL};
        for (int output = 0; output < OP_MAX_OUTPUTS; output++)
            tasks[i].outputs[output] = new_output(draft, &node->outputs[output], &shards->items[i], phase);
    }
    return draft_failed(draft) ? NULL : tasks;
}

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

// Moves what a merger needs of one output's partial results into a stack.
static Operand stack_parts(Exchange *exchange, const Need *merger, const NeedList *shards, const Task *tasks,
                           int output) {
    const Port *port = &tasks[0].node->outputs[output];
    Box whole = box_whole(&port->type.shape);
    Box part = port_box(port, &merger->box);
    Layout stacked = layout_dense(&part.shape);
    layout_insert_axis(&stacked, 0, shards->count);
    Emitter *emitter = draft_emitter(exchange->draft, merger->worker);
    Operand stack = emitter->temporary(emitter, port->partial_dtype, &stacked.shape);
    for (int i = 0; i < shards->count; i++) {
        Location target = {merger->worker, operand_at(&stack, i)};
        Location source = {shards->items[i].worker, tasks[i].outputs[output]};
        source.operand.layout = layout_part(&source.operand.layout, &whole, &part);
        exchange_move(exchange, &target, &source);
    }
    return stack;
}

static void merge_parts(Draft *draft, const Node *node, const NeedList *shards, const Task *partials) {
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
    const Task *tasks = prepare_tasks(draft, node, &mergers, PHASE_MERGE);
    for (int i = 0; tasks && i < mergers.count; i++)
        node->op->merge(&tasks[i], stacks[i], draft_emitter(draft, mergers.items[i].worker));
}

void compute_node(Draft *draft, const Node *node, const NeedList *shards) {
    bool partial = shards_are_partial(node, shards);
    const Task *tasks = prepare_tasks(draft, node, shards, partial ? PHASE_PARTIAL : PHASE_WHOLE);
    if (!tasks)
        return;
    for (int i = 0; i < shards->count; i++) {
        draft->computes[shards->items[i].worker] = true;
        node->op->lower(&tasks[i], draft_emitter(draft, shards->items[i].worker));
    }
    if (partial)
        merge_parts(draft, node, shards, tasks);
}
