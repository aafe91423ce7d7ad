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

// The reader's one merged label, which is also the axis of its input that follows it; else -1.
static int merged_axis(const Node *reader) {
    int found = -1;
    if (reader->input_count != 1 || !shape_equal(&reader->space, &reader->inputs[0].type.shape))
        return -1;
    for (int label = 0; label < reader->space.rank; label++) {
        if (port_axis_of(&reader->inputs[0], label) != label ||
            (reader->labels[label].kind == LABEL_MERGED && found >= 0))
            return -1;
        found = reader->labels[label].kind == LABEL_MERGED ? label : found;
    }
    return found;
}

const Node *fuse_find_reader(const Draft *draft, const Node *node) {
    const Port *made = &node->outputs[0];
    const Node *reader = draft->values[made->value].reader;
    if (node->output_count > 1 || draft->values[made->value].uses != 1 || !reader || !reader->op->merge ||
        (tensor_type_bytes(&made->type) < 2 * usual_tile_bytes && !draft->is_frugal))
        return NULL;
    int axis = merged_axis(reader);
    if (axis < 0 || made->axes[axis].divisor != 1)
        return NULL;
    return node->labels[made->axes[axis].label].least == 1 ? reader : NULL;
}

static int64_t tile_length(const Draft *draft, const Node *node, const Need *shard, const Node *reader) {
    int axis = merged_axis(reader);
    int label = node->outputs[0].axes[axis].label;
    Box made = port_box(&node->outputs[0], &shard->box);
    double seconds =
        work_seconds(&draft->cluster->workers[shard->worker], node, node_cost(node, &shard->box));
    int64_t tile_bytes = usual_tile_bytes;
    if (draft->is_frugal)
        tile_bytes = clamp_i64((int64_t)draft_memory_left(draft, shard->worker) / FRUGAL_TILES_IN_MEMORY, 1,
                               tile_bytes);
    int64_t tiles = box_count(&made) * dtype_size(node->outputs[0].type.dtype) / tile_bytes;
    if (!draft->is_frugal && seconds < least_tile_seconds * (double)tiles)
        tiles = max_i64((int64_t)(seconds / least_tile_seconds), min_i64(tiles, 8));
    int64_t length = divide_up(made.shape.dims[axis], clamp_i64(tiles, 1, MOST_TILES));
    int64_t alignment = draft->is_frugal && length < TILE_ALIGNMENT ? 1 : TILE_ALIGNMENT;
    return round_up(max_i64(length, reader->labels[axis].least),
                    least_common_multiple(node->labels[label].granule, alignment));
}

static void fuse_shard(Draft *draft, const Task *maker, int worker, const Task *reading) {
    const Port *port = &maker->node->outputs[0];
    int axis = merged_axis(reading->node);
    int label = port->axes[axis].label;
    int64_t length = tile_length(draft, maker->node, &(Need){worker, maker->box}, reading->node);
    // What is left over joins the last tile if it is too short for the reader.
    int64_t total = maker->box.shape.dims[label];
    Accumulator accumulator = {reading, worker,
                               total / length + (total % length >= reading->node->labels[axis].least)};
    for (int64_t start = maker->box.start[label]; accumulator.parts_left > 0; start += length) {
        Box box = maker->box;
        box_set_range(&box, label, start,
                      accumulator.parts_left > 1 ? start + length : box_stop(&box, label));
        Box made = port_box(port, &box);
        Task tile;
        Task part;
        if (!task_narrow(draft, maker, &box, &tile) || !task_narrow(draft, reading, &made, &part))
            return;
        Emitter *emitter = draft_emitter(draft, worker);
        tile.outputs[0] = emitter->temporary(emitter, port->type.dtype, &made.shape);
        task_lower(draft, &tile, worker);
        task_set_input(&part, 0, &tile.outputs[0]);
        accumulate(draft, &accumulator, &part);
    }
}

// The reader's shards are the maker's pieces. They must be long enough, and cut along nothing else if they
// are cut along the merged axis.
static bool find_reader_shards(Draft *draft, const Node *node, const NeedList *shards, const Node *reader,
                               NeedList *found) {
    int axis = merged_axis(reader);
    for (int i = 0; i < shards->count; i++) {
        Need shard = {shards->items[i].worker, port_box(&node->outputs[0], &shards->items[i].box)};
        int64_t length = shard.box.shape.dims[axis];
        bool is_cut = length < reader->space.dims[axis];
        if (length < reader->labels[axis].least ||
            (is_cut &&
             box_count(&shard.box) / length < shape_count(&reader->space) / reader->space.dims[axis]))
            return false;
        LIST_APPEND(&draft->scratch, found, shard);
    }
    return true;
}

bool fuse_nodes(Draft *draft, const Node *node, const NeedList *shards, const Node *reader) {
    NeedList reader_shards = {0};
    if (shards_are_partial(node, shards) || !find_reader_shards(draft, node, shards, reader, &reader_shards))
        return false;
    bool is_partial = shards_are_partial(reader, &reader_shards);
    Task *makers = tasks_create(draft, node, shards, PHASE_WHOLE);
    Task *readers = tasks_create(draft, reader, &reader_shards, is_partial ? PHASE_PARTIAL : PHASE_WHOLE);
    if (!makers || !readers)
        return true; // the draft has failed
    for (int input = 0; input < node->input_count; input++)
        tasks_fetch(draft, makers, shards, PHASE_WHOLE, input);
    for (int i = 0; i < shards->count && !draft_failed(draft); i++) {
        task_add_outputs(draft, &readers[i], shards->items[i].worker);
        fuse_shard(draft, &makers[i], shards->items[i].worker, &readers[i]);
    }
    if (is_partial && !draft_failed(draft))
        merge_across_workers(draft, reader, &reader_shards, readers);
    return true;
}
