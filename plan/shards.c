#include "plan/shards.h"

#include <math.h>

#include "core/numbers.h"

// Long axes are cut on multiples of this, so that every piece starts on whole vectors and tiles.
enum {
    ALIGNMENT = 16,
    ALIGNED_STEPS_PER_WORKER = 16
};

static DType compute_dtype(const Node *node) {
    DType dtype = node->inputs[0].type.dtype;
    return dtype != DTYPE_NONE && dtype_is_float(dtype) ? dtype : DTYPE_F32;
}

static double seconds_of_cost(const WorkerProfile *worker, const Node *node, Cost cost) {
    return fmax(cost.operations / worker->operations_per_second[compute_dtype(node)],
                cost.bytes / worker->bytes_per_second);
}

double shard_seconds(const Draft *draft, const Node *node, int worker, const Box *box) {
    const WorkerProfile *profile = &draft->cluster->workers[worker];
    return profile->launch_seconds + seconds_of_cost(profile, node, node_cost(node, box));
}

int64_t label_preferred_granule(const Draft *draft, const Node *node, int label) {
    int64_t granule = node->labels[label].granule;
    for (int i = 0; i < node->output_count; i++) {
        const Port *port = &node->outputs[i];
        for (int axis = 0; axis < port->type.shape.rank; axis++) {
            if (port->axes[axis].divisor == 1 && port->axes[axis].label == label)
                granule = least_common_multiple(granule, draft->values[port->value].granules[axis]);
        }
    }
    return granule;
}

static int64_t choose_granule(const Draft *draft, const Node *node, int label, int workers) {
    int64_t size = node->space.dims[label];
    int64_t granule = label_preferred_granule(draft, node, label);
    if (size / granule < (node->forced_split ? workers : 2))
        granule = node->labels[label].granule;
    granule = round_up(node->labels[label].least, granule);
    int64_t aligned = least_common_multiple(granule, ALIGNMENT);
    return size / aligned >= (int64_t)ALIGNED_STEPS_PER_WORKER * workers ? aligned : granule;
}

// The share of the node's work that lies before a position of the label.
static double work_before(const Node *node, int label, int64_t position, double total) {
    int64_t size = node->space.dims[label];
    Box box = box_whole(&node->space);
    box_set_range(&box, label, 0, min_i64(position, size));
    return total > 0 ? node_cost(node, &box).operations / total
                     : (double)box.shape.dims[label] / (double)size;
}

// The count of granules, from `low` to `high`, before which the work is nearest to `share`.
static int64_t find_cut(const Node *node, int label, int64_t granule, int64_t low, int64_t high, double share,
                        double total) {
    int64_t first = low;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (work_before(node, label, middle * granule, total) < share)
            low = middle + 1;
        else
            high = middle;
    }
    double over = work_before(node, label, low * granule, total) - share;
    bool earlier_is_nearer =
        low > first && share - work_before(node, label, (low - 1) * granule, total) < over - 1e-9;
    return earlier_is_nearer ? low - 1 : low;
}

NeedList shards_balanced(Draft *draft, const Node *node, int label, const int *workers, int count) {
    NeedList shards = {0};
    Box whole = box_whole(&node->space);
    int64_t size = node->space.dims[label];
    int64_t granule = choose_granule(draft, node, label, count);
    int64_t granules = size / granule + (size % granule >= node->labels[label].least);
    count = (int)min_i64(count, granules);
    Cost cost = node_cost(node, &whole);
    Cost typical = {cost.operations + 1, cost.bytes};
    double total_speed = 0;
    for (int i = 0; i < count; i++)
        total_speed += 1 / seconds_of_cost(&draft->cluster->workers[workers[i]], node, typical);
    double share = 0;
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        share += 1 / seconds_of_cost(&draft->cluster->workers[workers[i]], node, typical) / total_speed;
        int64_t latest = granules - (count - 1 - i);
        int64_t stop = i == count - 1
                           ? granules
                           : find_cut(node, label, granule, start + 1, latest, share, cost.operations);
        Need shard = {workers[i], whole};
        box_set_range(&shard.box, label, start * granule, stop == granules ? size : stop * granule);
        LIST_APPEND(&draft->scratch, &shards, shard);
        start = stop;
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
    int axis = 0;
    while (axis < port->type.shape.rank && (port->axes[axis].divisor == 0 || port->axes[axis].label != label))
        axis++;
    if (axis == port->type.shape.rank || port->axes[axis].offset != 0)
        return (NeedList){0};
    NeedList pieces = fetch_survey(draft, port->value);
    NeedList shards = {0};
    int64_t size = node->space.dims[label];
    for (int64_t position = 0; position < size;) {
        Need shard = {-1, box_whole(&node->space)};
        for (int i = 0; i < pieces.count && shard.worker < 0; i++) {
            const Need *piece = &pieces.items[i];
            int64_t start = piece->box.start[axis] * port->axes[axis].divisor;
            int64_t stop = box_stop(&piece->box, axis) * port->axes[axis].divisor;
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

NeedList shards_of_choice(Draft *draft, const Node *node, const Choice *choice) {
    if (choice->kind == CHOICE_BALANCED)
        return shards_balanced(draft, node, choice->label, draft->members,
                               node->forced_split ? draft->cluster->count : draft->width);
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

bool shards_are_partial(const Node *node, const NeedList *shards) {
    for (int label = 0; shards->count > 1 && label < node->space.rank; label++) {
        if (node->labels[label].kind == LABEL_MERGED &&
            shards->items[0].box.shape.dims[label] < node->space.dims[label])
            return true;
    }
    return false;
}
