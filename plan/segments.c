#include "plan/segments.h"

#include "core/numbers.h"
#include "plan/merge.h"

// The label by which the node could accumulate; -1 for none.
static int find_label(const Node *node) {
    int found = -1;
    for (int label = 0; label < node->space.rank; label++) {
        const Label *about = &node->labels[label];
        if (about->kind == LABEL_MERGED && (found >= 0 || about->granule > 1 || about->least > 1))
            return -1;
        found = about->kind == LABEL_MERGED ? label : found;
    }
    for (int input = 0; input < node->input_count; input++) {
        if (port_is_present(&node->inputs[input]) && node->inputs[input].only_in_merge)
            return -1;
    }
    return node->input_count <= OP_MAX_NAMED_INPUTS ? found : -1;
}

// How far along the label, from the start of the shard, one piece on its worker has all that it needs of the
// input; that start if none has.
static int64_t segment_stop(Draft *draft, const Port *port, int label, const Need *shard) {
    int axis = port_axis_of(port, label);
    Box first = port_box(port, &shard->box);
    first.shape.dims[axis] = 1;
    NeedList pieces = fetch_survey(draft, port->value);
    int64_t stop = shard->box.start[label];
    for (int i = 0; i < pieces.count; i++) {
        if (pieces.items[i].worker == shard->worker && box_contains(&pieces.items[i].box, &first))
            stop = max_i64(stop, box_stop(&pieces.items[i].box, axis));
    }
    return min_i64(stop, box_stop(&shard->box, label));
}

// Cuts a shard wherever one of the inputs has a seam. None if the worker lacks some of them.
static NeedList cut_at_seams(Draft *draft, const Node *node, const bool *inputs, int label, Need rest) {
    NeedList segments = {0};
    for (int64_t end = box_stop(&rest.box, label); rest.box.start[label] < end;) {
        int64_t stop = end;
        for (int input = 0; input < node->input_count; input++) {
            if (inputs[input])
                stop = min_i64(stop, segment_stop(draft, &node->inputs[input], label, &rest));
        }
        if (stop == rest.box.start[label])
            return (NeedList){0};
        Need segment = rest;
        box_set_range(&segment.box, label, rest.box.start[label], stop);
        LIST_APPEND(&draft->scratch, &segments, segment);
        box_set_range(&rest.box, label, stop, end);
    }
    return segments;
}

static bool is_in_segments(Draft *draft, const Node *node, int input, int label, const NeedList *shards) {
    const Port *port = &node->inputs[input];
    int axis = port_is_present(port) ? port_axis_of(port, label) : -1;
    if (axis < 0 || port->axes[axis].divisor != 1 || port->axes[axis].offset != 0)
        return false;
    bool alone[OP_MAX_NAMED_INPUTS] = {0};
    alone[input] = true;
    bool has_seam = false;
    for (int i = 0; i < shards->count; i++) {
        int count = cut_at_seams(draft, node, alone, label, shards->items[i]).count;
        if (count == 0)
            return false;
        has_seam |= count > 1;
    }
    return has_seam;
}

static void accumulate_shard(Draft *draft, const Task *task, const bool *inputs, int label,
                             const Need *shard) {
    NeedList segments = cut_at_seams(draft, task->node, inputs, label, *shard);
    Accumulator accumulator = {task, shard->worker, segments.count};
    for (int i = 0; i < segments.count; i++) {
        Task part;
        if (!task_narrow(draft, task, &segments.items[i].box, &part))
            return;
        for (int input = 0; input < task->node->input_count; input++) {
            if (inputs[input])
                tasks_fetch(draft, &part, &(NeedList){&segments.items[i], 1}, PHASE_WHOLE, input);
        }
        accumulate(draft, &accumulator, &part);
    }
}

bool segments_node(Draft *draft, const Node *node, const NeedList *shards) {
    int label = draft->is_frugal ? find_label(node) : -1;
    bool inputs[OP_MAX_NAMED_INPUTS] = {0};
    bool applies = false;
    for (int input = 0; label >= 0 && input < node->input_count; input++)
        applies |= inputs[input] = is_in_segments(draft, node, input, label, shards);
    if (!applies)
        return false;
    bool is_partial = shards_are_partial(node, shards);
    Task *tasks = tasks_create(draft, node, shards, is_partial ? PHASE_PARTIAL : PHASE_WHOLE);
    for (int input = 0; tasks && input < node->input_count; input++) {
        if (!inputs[input])
            tasks_fetch(draft, tasks, shards, PHASE_WHOLE, input);
    }
    for (int i = 0; tasks && i < shards->count && !draft_failed(draft); i++) {
        task_add_outputs(draft, &tasks[i], shards->items[i].worker);
        accumulate_shard(draft, &tasks[i], inputs, label, &shards->items[i]);
    }
    if (is_partial && !draft_failed(draft))
        merge_across_workers(draft, node, shards, tasks);
    return true;
}
