#include "plan/shards.h"

#include <math.h>

#include "core/numbers.h"
#include "plan/cuts.h"

int shards_width(const Draft *draft, const Node *node) {
    return node->forced_split ? draft->member_count : draft->width;
}

static void add_cuts(Draft *draft, const Node *node, const Box *box, int label, const int *workers,
                     const double *shares, int count, NeedList *shards) {
    int64_t *positions = ARENA_NEW(&draft->scratch, int64_t, count + 1);
    count = positions && shares ? cut_by_work(draft, node, box, label, shares, count, positions) : 0;
    for (int i = 0; i < count; i++) {
        Need shard = {workers[i], *box};
        box_set_range(&shard.box, label, positions[i], positions[i + 1]);
        LIST_APPEND(&draft->scratch, shards, shard);
    }
}

NeedList shards_balanced(Draft *draft, const Node *node, int label, const int *workers, int count) {
    NeedList shards = {0};
    Box whole = box_whole(&node->space);
    add_cuts(draft, node, &whole, label, workers, worker_shares(draft, node, label, workers, count), count,
             &shards);
    return shards;
}

static NeedList shards_of_grid(Draft *draft, const Node *node, const Choice *choice) {
    NeedList shards = {0};
    int columns = draft->width / choice->rows;
    const double *shares = worker_shares(draft, node, choice->label, draft->members, draft->width);
    double *row_shares = ARENA_NEW(&draft->scratch, double, choice->rows);
    if (!shares || !row_shares)
        return shards;
    for (int i = 0; i < choice->rows * columns; i++)
        row_shares[i / columns] += shares[i];
    NeedList rows = {0};
    Box whole = box_whole(&node->space);
    add_cuts(draft, node, &whole, choice->label, draft->members, row_shares, choice->rows, &rows);
    for (int row = 0; row < rows.count; row++)
        add_cuts(draft, node, &rows.items[row].box, choice->second_label, draft->members + row * columns,
                 shares + row * columns, columns, &shards);
    return shards;
}

bool ring_passes(const Port *port, const Choice *choice) {
    return choice->kind == CHOICE_RING && port_axis_of(port, choice->label) < 0 &&
           port_axis_of(port, choice->second_label) >= 0;
}

static bool is_uneven(const Node *node, int label) {
    Box box = box_whole(&node->space);
    double total = node_cost(node, &box).operations;
    box.shape.dims[label] /= 2;
    double even = total * (double)box.shape.dims[label] / (double)node->space.dims[label];
    return fabs(node_cost(node, &box).operations - even) > 0.02 * even;
}

NeedList shards_of_ring(Draft *draft, const Node *node, const Choice *choice, int label) {
    NeedList shards = {0};
    int count = shards_width(draft, node);
    const double *shares = worker_shares(draft, node, choice->label, draft->members, count);
    if (!shares || node->space.dims[choice->label] == 0 || node->space.dims[choice->second_label] == 0)
        return shards;
    bool zigzags = is_uneven(node, choice->label);
    int64_t length = node->space.dims[label];
    int64_t granule = label_granule(draft, node, label, length, 2 * count);
    int64_t front = zigzags ? length / 2 / granule * granule : length;
    double share = 0;
    int64_t start = 0;
    int64_t end = length;
    for (int i = 0; i < count; i++) {
        share += shares[i];
        int64_t stop = min_i64(llround(share * (double)front / (double)granule) * granule, front);
        int64_t back =
            llround(((double)length - share * (double)(length - front)) / (double)granule) * granule;
        stop = i == count - 1 ? front : stop;
        back = i == count - 1 ? front : clamp_i64(back, front, end);
        Need shard = {draft->members[i], box_whole(&node->space)};
        box_set_range(&shard.box, label, start, stop);
        LIST_APPEND(&draft->scratch, &shards, shard);
        box_set_range(&shard.box, label, back, end);
        if (zigzags)
            LIST_APPEND(&draft->scratch, &shards, shard);
        start = stop;
        end = back;
    }
    return shards;
}

static bool has_worker(const NeedList *shards, int worker) {
    for (int i = 0; i < shards->count; i++) {
        if (shards->items[i].worker == worker)
            return true;
    }
    return false;
}

// Chains the input's pieces, one to a worker, from the start of the label to its end.
static NeedList shards_following(Draft *draft, const Node *node, int label, const Port *port) {
    int axis = port_axis_of(port, label);
    if (axis < 0 || port->axes[axis].offset != 0)
        return (NeedList){0};
    NeedList pieces = fetch_survey(draft, port->value);
    NeedList shards = {0};
    int64_t size = node->space.dims[label];
    for (int64_t position = 0; position < size;) {
        Need shard = {-1, box_whole(&node->space)};
        for (int i = 0; i < pieces.count && shard.worker < 0; i++) {
            const Need *piece = &pieces.items[i];
            int64_t start = piece->box.start[axis] * port->axes[axis].divisor;
            int64_t stop = min_i64(box_stop(&piece->box, axis) * port->axes[axis].divisor, size);
            bool is_cut = stop - start < size && stop - start >= node->labels[label].least &&
                          (stop == size || stop % node->labels[label].granule == 0);
            if (start == position && is_cut && !has_worker(&shards, piece->worker)) {
                shard.worker = piece->worker;
                box_set_range(&shard.box, label, start, stop);
            }
        }
        if (shard.worker < 0)
            return (NeedList){0};
        LIST_APPEND(&draft->scratch, &shards, shard);
        position = box_stop(&shard.box, label);
    }
    return shards;
}

static NeedList shards_as_chosen(Draft *draft, const Node *node, const Choice *choice) {
    if (choice->kind == CHOICE_OPEN)
        return (NeedList){0};
    if (choice->kind == CHOICE_BALANCED)
        return shards_balanced(draft, node, choice->label, draft->members, shards_width(draft, node));
    if (choice->kind == CHOICE_GRID)
        return shards_of_grid(draft, node, choice);
    if (choice->kind == CHOICE_RING)
        return shards_of_ring(draft, node, choice, choice->label);
    if (choice->kind == CHOICE_FOLLOW)
        return shards_following(draft, node, choice->label, &node->inputs[choice->input]);
    NeedList shards = {0};
    for (int i = 0; i < (choice->kind == CHOICE_SINGLE ? 1 : draft->width); i++) {
        Need shard = {choice->kind == CHOICE_SINGLE ? choice->worker : draft->members[i],
                      box_whole(&node->space)};
        LIST_APPEND(&draft->scratch, &shards, shard);
    }
    return shards;
}

static bool is_member(const Draft *draft, int worker) {
    for (int i = 0; i < draft->member_count; i++) {
        if (draft->members[i] == worker)
            return true;
    }
    return false;
}

// An input may lie on a worker that is left out of this job.
NeedList shards_of_choice(Draft *draft, const Node *node, const Choice *choice) {
    NeedList shards = shards_as_chosen(draft, node, choice);
    for (int i = 0; draft->member_count < draft->cluster->count && i < shards.count; i++) {
        if (!is_member(draft, shards.items[i].worker))
            return (NeedList){0};
    }
    return shards;
}

bool shards_are_partial(const Node *node, const NeedList *shards) {
    for (int label = 0; shards->count > 1 && label < node->space.rank; label++) {
        if (node->labels[label].kind == LABEL_MERGED &&
            shards->items[0].box.shape.dims[label] < node->space.dims[label])
            return true;
    }
    return false;
}
