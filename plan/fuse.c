#include "plan/fuse.h"

#include "core/numbers.h"
#include "plan/cuts.h"
#include "plan/merge.h"

// A tile should stay in a CPU's cache, and still be worth a launch on a GPU.
static const int64_t usual_tile_bytes = 1 << 20;
static const double least_tile_seconds = 200e-6;
enum {
    MOST_TILES = 1024,
    FRUGAL_TILES_IN_MEMORY = 16,
    TILE_ALIGNMENT = 64
};

// What each node of a chain does towards a box of the reader's: a box of its labels or, in a view, of its
// output.
typedef struct {
    Box boxes[LONGEST_CHAIN];
} Work;

static const Node *reader_of(const Chain *chain) {
    return chain->nodes[chain->count - 1];
}

static bool is_label_for_axis(const Node *node, const Port *port) {
    bool holds = shape_equal(&node->space, &port->type.shape);
    for (int label = 0; holds && label < node->space.rank; label++)
        holds = port_axis_of(port, label) == label;
    return holds;
}

// The reader's one merged label, which is also the axis of its input that follows it; else -1.
static int merged_axis(const Node *reader) {
    int found = -1;
    if (reader->input_count != 1 || !reader->op->merge || !is_label_for_axis(reader, &reader->inputs[0]))
        return -1;
    for (int label = 0; label < reader->space.rank; label++) {
        if (reader->labels[label].kind == LABEL_MERGED && found >= 0)
            return -1;
        found = reader->labels[label].kind == LABEL_MERGED ? label : found;
    }
    return found;
}

// Whether all uses of the value are as inputs of the node, which works on it element by element or row by
// row.
static bool passes_on(const Draft *draft, const Node *node, int value) {
    if (node->op->view)
        return draft->values[value].uses == 1;
    int uses = 0;
    for (int i = 0; i < node->input_count; i++)
        uses += node->inputs[i].value == value && is_label_for_axis(node, &node->inputs[i]);
    return node->op->lower && !node->op->merge && node->output_count == 1 &&
           uses == draft->values[value].uses && is_label_for_axis(node, &node->outputs[0]);
}

// The least work that makes a box of the node's output.
static Box work_for(const Node *node, const Box *made) {
    Box box = box_whole(&node->space);
    for (int axis = 0; axis < made->shape.rank; axis++) {
        const Axis *follows = &node->outputs[0].axes[axis];
        if (follows->divisor != 1 || node->labels[follows->label].least > 1)
            continue;
        int64_t granule = node->labels[follows->label].granule;
        box_set_range(&box, follows->label, made->start[axis] / granule * granule,
                      min_i64(round_up(box_stop(made, axis), granule), node->space.dims[follows->label]));
    }
    return box;
}

// What a node after the maker reads of the value before it.
static Box needed_by(const Node *node, const Box *work) {
    return node->op->view ? node->op->view->source(node, work) : *work;
}

static Work pull_back(const Chain *chain, const Box *read) {
    Work work;
    work.boxes[chain->count - 1] = *read;
    for (int i = chain->count - 2; i >= 0; i--) {
        Box needed = needed_by(chain->nodes[i + 1], &work.boxes[i + 1]);
        work.boxes[i] = chain->nodes[i]->op->view ? needed : work_for(chain->nodes[i], &needed);
    }
    return work;
}

// What the reader sees of a box of the maker's work. False if nothing.
static bool push_forward(const Chain *chain, const Box *work, Box *read) {
    *read = port_box(&chain->nodes[0]->outputs[0], work);
    for (int i = 1; i < chain->count; i++) {
        const Node *node = chain->nodes[i];
        Box held = *read;
        if (node->op->view && !node->op->view->image(node, &held, read))
            return false;
    }
    return true;
}

// How many positions of the merged axis are made at once. Tiles of other lengths would make some twice.
static int64_t tile_granule(const Chain *chain) {
    const Node *reader = reader_of(chain);
    int axis = merged_axis(reader);
    Box first = box_whole(&reader->space);
    first.shape.dims[axis] = 1;
    Work work = pull_back(chain, &first);
    Box seen;
    return push_forward(chain, &work.boxes[0], &seen) ? seen.shape.dims[axis] : reader->space.dims[axis];
}

Chain fuse_find_chain(const Draft *draft, const Node *maker) {
    Chain chain = {{maker}, 1};
    if (maker->output_count > 1 ||
        (tensor_type_bytes(&maker->outputs[0].type) < 2 * usual_tile_bytes && !draft->is_frugal))
        return (Chain){0};
    while (chain.count < LONGEST_CHAIN) {
        int value = reader_of(&chain)->outputs[0].value;
        const Node *next = draft->values[value].reader;
        if (!next || draft->values[next->outputs[0].value].is_postponed)
            break;
        chain.nodes[chain.count++] = next;
        int axis = merged_axis(next);
        if (axis >= 0 && draft->values[value].uses == 1 && tile_granule(&chain) < next->space.dims[axis])
            return chain;
        if (!passes_on(draft, next, value))
            break;
    }
    return (Chain){0};
}

static int64_t tile_length(const Draft *draft, const Chain *chain, const Task *maker, const Need *shard) {
    const Node *node = maker->node;
    int axis = merged_axis(reader_of(chain));
    Box made = port_box(&node->outputs[0], &maker->box);
    double seconds =
        work_seconds(&draft->cluster->workers[shard->worker], node, node_cost(node, &maker->box));
    int64_t tile_bytes = usual_tile_bytes;
    if (draft->is_frugal)
        tile_bytes = clamp_i64((int64_t)draft_memory_left(draft, shard->worker) / FRUGAL_TILES_IN_MEMORY, 1,
                               tile_bytes);
    int64_t tiles = box_count(&made) * dtype_size(node->outputs[0].type.dtype) / tile_bytes;
    if (!draft->is_frugal && seconds < least_tile_seconds * (double)tiles)
        tiles = max_i64((int64_t)(seconds / least_tile_seconds), min_i64(tiles, 8));
    int64_t length = divide_up(shard->box.shape.dims[axis], clamp_i64(tiles, 1, MOST_TILES));
    int64_t granule = tile_granule(chain);
    if (granule < TILE_ALIGNMENT && !(draft->is_frugal && length < TILE_ALIGNMENT))
        granule = least_common_multiple(granule, TILE_ALIGNMENT);
    return round_up(max_i64(length, reader_of(chain)->labels[axis].least), granule);
}

static void turn_to(Draft *draft, const Node *node) {
    draft->node = draft_value(draft, node->outputs[0].value)->node;
}

// Takes one tile through the chain. `tasks` are the worker's whole shares, by node.
static void fuse_tile(Draft *draft, const Chain *chain, const Task *tasks, const Box *read,
                      Accumulator *accumulator) {
    Work work = pull_back(chain, read);
    Need tile = {accumulator->worker};
    for (int i = 0; i < chain->count && !draft_failed(draft); i++) {
        const Node *node = chain->nodes[i];
        turn_to(draft, node);
        if (i > 0) {
            Box needed = needed_by(node, &work.boxes[i]);
            tile.operand.layout = layout_part(&tile.operand.layout, &tile.box, &needed);
            tile.box = needed;
        }
        Task part;
        if (node->op->view) {
            tile.operand = fetch_show(draft, node, &tile, &work.boxes[i]);
            tile.box = work.boxes[i];
            continue;
        }
        if (!task_narrow(draft, &tasks[i], &work.boxes[i], &part))
            return;
        for (int input = 0; i > 0 && input < node->input_count; input++) {
            if (node->inputs[input].value == chain->nodes[i - 1]->outputs[0].value)
                task_set_input(&part, input, &tile.operand);
        }
        if (i == chain->count - 1) {
            accumulate(draft, accumulator, &part);
            return;
        }
        Emitter *emitter = draft_emitter(draft, tile.worker);
        tile.box = port_box(&node->outputs[0], &part.box);
        tile.operand = emitter->temporary(emitter, node->outputs[0].type.dtype, &tile.box.shape);
        part.outputs[0] = tile.operand;
        task_lower(draft, &part, tile.worker);
    }
}

static void fuse_shard(Draft *draft, const Chain *chain, const Task *tasks, const Need *shard) {
    const Node *reader = reader_of(chain);
    int axis = merged_axis(reader);
    int64_t length = tile_length(draft, chain, &tasks[0], shard);
    // What is left over joins the last tile if it is too short for the reader.
    int64_t total = shard->box.shape.dims[axis];
    Accumulator accumulator = {&tasks[chain->count - 1], shard->worker,
                               total / length + (total % length >= reader->labels[axis].least)};
    for (int64_t start = shard->box.start[axis]; accumulator.parts_left > 0 && !draft_failed(draft);
         start += length) {
        Box box = shard->box;
        box_set_range(&box, axis, start, accumulator.parts_left > 1 ? start + length : box_stop(&box, axis));
        fuse_tile(draft, chain, tasks, &box, &accumulator);
    }
}

// The reader's shards are what it sees of the maker's. They must leave nothing out, be long enough, and be
// cut along nothing else if they are cut along the merged axis.
static bool find_reader_shards(Draft *draft, const Chain *chain, const NeedList *shards, NeedList *found) {
    const Node *reader = reader_of(chain);
    int axis = merged_axis(reader);
    int64_t total = shape_count(&reader->space);
    int64_t seen = 0;
    for (int i = 0; i < shards->count; i++) {
        Need shard = {shards->items[i].worker};
        if (!push_forward(chain, &shards->items[i].box, &shard.box))
            continue;
        int64_t length = shard.box.shape.dims[axis];
        bool is_cut = length < reader->space.dims[axis];
        if (length < reader->labels[axis].least ||
            (is_cut && box_count(&shard.box) / length < total / reader->space.dims[axis]))
            return false;
        seen = add_saturating(seen, box_count(&shard.box));
        LIST_APPEND(&draft->scratch, found, shard);
    }
    return found->items && seen >= total;
}

// One node's tasks, by shard of the reader, with the inputs that come from outside the chain.
static Task *prepare_node(Draft *draft, const Chain *chain, int index, const NeedList *reader_shards) {
    const Node *node = chain->nodes[index];
    NeedList shards = {0};
    for (int i = 0; i < reader_shards->count; i++) {
        const Need *read = &reader_shards->items[i];
        Need shard = {read->worker, pull_back(chain, &read->box).boxes[index]};
        LIST_APPEND(&draft->scratch, &shards, shard);
    }
    bool is_partial = node == reader_of(chain) && shards_are_partial(node, &shards);
    Task *tasks = tasks_create(draft, node, &shards, is_partial ? PHASE_PARTIAL : PHASE_WHOLE);
    if (!tasks)
        return NULL;
    turn_to(draft, node);
    for (int input = 0; input < node->input_count; input++) {
        if (index == 0 || node->inputs[input].value != chain->nodes[index - 1]->outputs[0].value)
            tasks_fetch(draft, tasks, &shards, PHASE_WHOLE, input);
    }
    if (index > 0)
        draft->plan->seconds += work_seconds(&draft->cluster->workers[reader_shards->items[0].worker], node,
                                             node_cost(node, &tasks[0].box));
    return tasks;
}

bool fuse_chain(Draft *draft, const Chain *chain, const NeedList *shards) {
    NeedList reader_shards = {0};
    if (shards_are_partial(chain->nodes[0], shards) ||
        !find_reader_shards(draft, chain, shards, &reader_shards))
        return false;
    int last = chain->count - 1;
    Task *by_node[LONGEST_CHAIN] = {0};
    for (int i = 0; i <= last; i++)
        by_node[i] = chain->nodes[i]->op->view ? NULL : prepare_node(draft, chain, i, &reader_shards);
    Task *readers = by_node[last];
    Task *own = ARENA_NEW(&draft->scratch, Task, chain->count);
    for (int shard = 0; readers && own && shard < reader_shards.count && !draft_failed(draft); shard++) {
        const Need *read = &reader_shards.items[shard];
        task_add_outputs(draft, &readers[shard], read->worker);
        for (int i = 0; i <= last; i++)
            own[i] = by_node[i] ? by_node[i][shard] : (Task){0};
        fuse_shard(draft, chain, own, read);
    }
    if (readers && !draft_failed(draft) && readers[0].partial)
        merge_across_workers(draft, reader_of(chain), &reader_shards, readers);
    return true;
}
