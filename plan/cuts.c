#include "plan/cuts.h"

#include <math.h>

#include "core/numbers.h"

// Long axes are cut on multiples of this, so that every piece starts on whole vectors and tiles.
enum {
    ALIGNMENT = 16,
    ALIGNED_STEPS_PER_PART = 16
};

// Of a worker's memory, what a share is sized to fill; the rest is for the rounding of cuts.
static const double memory_fill = 0.95;

// On CPUs, arithmetic and memory traffic were measured to hide very little of each other.
double work_seconds(const WorkerProfile *worker, const Node *node, Cost cost) {
    DType dtype = node->inputs[0].type.dtype;
    double arithmetic =
        cost.operations / worker->operations_per_second[dtype == DTYPE_NONE ? DTYPE_F32 : dtype];
    double traffic = cost.bytes / worker->bytes_per_second;
    return arithmetic + traffic;
}

int64_t label_preferred_granule(const Draft *draft, const Node *node, int label) {
    int64_t granule = node->labels[label].granule;
    for (int i = 0; i < node->output_count; i++) {
        int axis = port_axis_of(&node->outputs[i], label);
        if (axis >= 0)
            granule = least_common_multiple(granule, draft->values[node->outputs[i].value].granules[axis]);
    }
    return granule;
}

// Grows a box of a value to all that is shown of the elements which must be fetched for it.
static void widen_to_fetched(const Draft *draft, int value, Box *box) {
    const Node *node = draft_view_of(draft, value);
    if (!node)
        return;
    Box source = node->op->view->source(node, box);
    widen_to_fetched(draft, node->inputs[0].value, &source);
    Box image;
    if (node->op->view->image(node, &source, &image))
        *box = image;
}

// A cut inside a row of a flattened input makes two workers fetch that row, and one hold its piece twice.
static int64_t align_with_inputs(const Draft *draft, const Node *node, int label, int64_t granule,
                                 int64_t longest) {
    for (int input = 0; input < node->input_count; input++) {
        const Port *port = &node->inputs[input];
        int axis = port_axis_of(port, label);
        if (axis < 0 || shape_count(&port->type.shape) == 0)
            continue;
        Box box = box_whole(&port->type.shape);
        box.shape.dims[axis] = 1;
        widen_to_fetched(draft, port->value, &box);
        int64_t aligned = least_common_multiple(granule, box.shape.dims[axis]);
        granule = aligned <= longest ? aligned : granule;
    }
    return granule;
}

int64_t label_granule(const Draft *draft, const Node *node, int label, int64_t length, int parts) {
    int64_t granule = label_preferred_granule(draft, node, label);
    if (length / granule < (node->forced_split || draft->is_frugal ? parts : 2))
        granule = node->labels[label].granule;
    if (draft->is_frugal)
        granule = align_with_inputs(draft, node, label, granule, length / parts);
    granule = round_up(node->labels[label].least, granule);
    int64_t aligned = least_common_multiple(granule, ALIGNMENT);
    return length / aligned >= (int64_t)ALIGNED_STEPS_PER_PART * parts ? aligned : granule;
}

// The work along a label, in granules.
typedef struct {
    const Node *node;
    const Box *box;
    int label;
    int64_t granule;
    double total;
    bool is_even; // in proportion to the length
} Work;

static double share_before(const Work *work, int64_t granules) {
    int64_t length = work->box->shape.dims[work->label];
    int64_t position = min_i64(granules * work->granule, length);
    if (work->is_even)
        return (double)position / (double)length;
    Box box = *work->box;
    box.shape.dims[work->label] = position;
    return node_cost(work->node, &box).operations / work->total;
}

// The count of granules, from `low` to `high`, before which the work is nearest to `share`.
static int64_t find_cut(const Work *work, int64_t low, int64_t high, double share) {
    int64_t first = low;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (share_before(work, middle) < share)
            low = middle + 1;
        else
            high = middle;
    }
    double over = share_before(work, low) - share;
    return low > first && share - share_before(work, low - 1) < over - 1e-9 ? low - 1 : low;
}

int cut_by_work(const Draft *draft, const Node *node, const Box *box, int label, const double *weights,
                int count, int64_t *positions) {
    int64_t length = box->shape.dims[label];
    Work work = {node, box, label, label_granule(draft, node, label, length, count),
                 node_cost(node, box).operations};
    int64_t granules = length / work.granule + (length % work.granule >= node->labels[label].least);
    count = (int)min_i64(count, granules);
    int64_t half = granules / 2;
    work.is_even = count < 2 || work.total == 0 ||
                   fabs(share_before(&work, half) - (double)(half * work.granule) / (double)length) < 1e-9;
    double total_weight = 0;
    for (int i = 0; i < count; i++)
        total_weight += weights[i];
    double share = 0;
    int64_t cut = 0;
    positions[0] = 0;
    for (int i = 1; i < count; i++) {
        share += weights[i - 1] / total_weight;
        cut = find_cut(&work, cut + 1, granules - (count - i), share);
        positions[i] = cut * work.granule;
    }
    positions[count] = length;
    return count;
}

// Holds the shares, which add up to 1, to their caps, and gives what that frees to the others.
static void cap_shares(double *shares, const double *caps, int count) {
    for (bool has_changed = true; has_changed;) {
        double over = 0;
        double uncapped = 0;
        for (int i = 0; i < count; i++) {
            over += fmax(shares[i] - caps[i], 0);
            uncapped += shares[i] < caps[i] ? shares[i] : 0;
        }
        has_changed = over > 0 && uncapped > 0;
        for (int i = 0; has_changed && i < count; i++)
            shares[i] = shares[i] < caps[i] ? shares[i] * (1 + over / uncapped) : caps[i];
    }
}

double *worker_shares(Draft *draft, const Node *node, int label, const int *workers, int count) {
    double *shares = ARENA_NEW(&draft->scratch, double, 2 * (size_t)count);
    if (!shares)
        return NULL;
    double *caps = shares + count;
    Box box = box_whole(&node->space);
    Cost cost = node_cost(node, &box);
    cost.operations += 1;
    double all_bytes = node_operand_bytes(node, &box);
    box.shape.dims[label] = 0;
    double uncut_bytes = node_operand_bytes(node, &box);
    double total = 0;
    double total_caps = 0;
    for (int i = 0; i < count; i++) {
        const WorkerProfile *worker = &draft->cluster->workers[workers[i]];
        shares[i] = draft->is_frugal ? (double)worker->memory_free + 1 : 1 / work_seconds(worker, node, cost);
        double room = memory_fill * draft_memory_left(draft, workers[i]) - uncut_bytes;
        caps[i] = fmax(room / (all_bytes - uncut_bytes + 1), 1e-9);
        total += shares[i];
        total_caps += caps[i];
    }
    for (int i = 0; i < count; i++)
        shares[i] /= total;
    if (total_caps >= 1)
        cap_shares(shares, caps, count);
    return shares;
}
