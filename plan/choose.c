#include "plan/choose.h"

#include <math.h>
#include <string.h>

// A resident tensor is taken to serve this many jobs where it is put.
static const double resident_uses = 1000;

// A choice must win by this much, so that rounding does not decide between equals.
static const double winning_margin = 1e-6;

double link_seconds(const LinkProfile *link, double bytes) {
    return bytes > 0 ? link->seconds + bytes / link->bytes_per_second : 0;
}

static double missing_elements(const Placement *pieces, int worker, const Box *box) {
    double missing = (double)box_count(box);
    for (int i = 0; i < pieces->count && missing > 0; i++) {
        Box common;
        if (pieces->items[i].worker == worker && box_intersect(&pieces->items[i].box, box, &common))
            missing -= (double)box_count(&common);
    }
    return fmax(missing, 0);
}

static double input_seconds(const Draft *draft, const Port *port, const NeedList *shards) {
    double total = 0;
    double most = 0;
    int source = -1;
    Box hull = {0};
    for (int i = 0; i < shards->count; i++) {
        Box box = port_box(port, &shards->items[i].box);
        if (box_count(&box) == 0)
            continue;
        bool is_first = source < 0;
        source = fetch_source(draft, port->value, &box);
        hull = is_first ? box : box_hull(&hull, &box);
        double missing = missing_elements(&draft->values[source].pieces, shards->items[i].worker, &box);
        total += missing;
        most = fmax(most, missing);
    }
    if (total == 0)
        return 0;
    double size = (double)dtype_size(port->type.dtype);
    double uploaded = draft->values[source].pieces.count == 0 ? fmin(total, (double)box_count(&hull)) : 0;
    double seconds = uploaded * size / draft->cluster->to_coordinator.bytes_per_second +
                     link_seconds(&draft->cluster->between_workers, fmin(most, total - uploaded) * size);
    return draft_is_cached(draft, source) ? seconds / resident_uses : seconds;
}

static double output_bytes(const Node *node, bool partial) {
    double bytes = 0;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const Port *port = &node->outputs[i];
        DType dtype = partial ? port->partial_dtype : port->type.dtype;
        if (dtype != DTYPE_NONE && (partial || i < node->output_count))
            bytes += (double)shape_count(&port->type.shape) * (double)dtype_size(dtype);
    }
    return bytes;
}

double predict_seconds(Draft *draft, const Node *node, const NeedList *shards) {
    double seconds = 0;
    for (int i = 0; i < shards->count; i++)
        seconds = fmax(seconds, shard_seconds(draft, node, shards->items[i].worker, &shards->items[i].box));
    for (int i = 0; i < node->input_count; i++) {
        if (port_is_present(&node->inputs[i]))
            seconds += input_seconds(draft, &node->inputs[i], shards);
    }
    if (shards_are_partial(node, shards)) {
        double bytes = output_bytes(node, true);
        seconds +=
            link_seconds(&draft->cluster->between_workers, bytes * (shards->count - 1) / shards->count) +
            2 * bytes / draft->cluster->workers[shards->items[0].worker].bytes_per_second;
    }
    return seconds;
}

// By how many bytes the operands of the fullest shard exceed its worker's memory.
static double excess_bytes(const Draft *draft, const Node *node, const NeedList *shards) {
    double excess = 0;
    for (int i = 0; i < shards->count; i++) {
        const Need *shard = &shards->items[i];
        double bytes = 0;
        for (int j = 0; j < node->input_count + node->output_count; j++) {
            const Port *port =
                j < node->input_count ? &node->inputs[j] : &node->outputs[j - node->input_count];
            Box box = port_box(port, &shard->box);
            if (!port_is_present(port) || box_count(&box) == 0)
                continue;
            int source = fetch_source(draft, port->value, &box);
            bytes += missing_elements(&draft->values[source].pieces, shard->worker, &box) *
                     (double)dtype_size(port->type.dtype);
        }
        excess = fmax(excess, bytes - (double)draft->cluster->workers[shard->worker].memory_free);
    }
    return excess;
}

typedef struct {
    Draft *draft;
    const Node *node;
    bool found;
    Choice best;
    int shard_count;
    double excess;
    double seconds;
} Search;

static void consider(Search *search, Choice choice) {
    Draft *draft = search->draft;
    const Node *node = search->node;
    NeedList shards = shards_of_choice(draft, node, &choice);
    if (shards.count < (choice.kind == CHOICE_SINGLE ? 1 : 2))
        return;
    double seconds = predict_seconds(draft, node, &shards);
    // A result that every worker has saves its readers an exchange, as likely as not.
    if (choice.kind == CHOICE_REPLICATED)
        seconds -= link_seconds(&draft->cluster->between_workers, output_bytes(node, false)) / 2;
    double excess = excess_bytes(draft, node, &shards);
    bool wins = !search->found || seconds < search->seconds - winning_margin * fabs(search->seconds);
    if (search->found && node->forced_split && shards.count != search->shard_count)
        wins = shards.count > search->shard_count;
    else if (search->found && excess != search->excess)
        wins = excess < search->excess;
    if (wins)
        *search = (Search){draft, node, true, choice, shards.count, excess, seconds};
}

static void consider_cuts(Search *search, int label) {
    const Node *node = search->node;
    if (node->space.dims[label] < 2 ||
        (node->forced_split && strcmp(node->forced_split, node->labels[label].name) != 0))
        return;
    for (int input = 0; input < node->input_count && input < OP_MAX_NAMED_INPUTS; input++) {
        if (port_is_present(&node->inputs[input]))
            consider(search, (Choice){CHOICE_FOLLOW, .label = label, .input = input});
    }
    consider(search, (Choice){CHOICE_BALANCED, .label = label});
}

// One worker alone: the first, or one that has some of the first inputs.
static void consider_singles(Search *search) {
    Draft *draft = search->draft;
    const Node *node = search->node;
    consider(search, (Choice){CHOICE_SINGLE, .worker = draft->members[0]});
    for (int input = 0; input < node->input_count && input < OP_MAX_NAMED_INPUTS; input++) {
        NeedList pieces = port_is_present(&node->inputs[input])
                              ? fetch_survey(draft, node->inputs[input].value)
                              : (NeedList){0};
        if (pieces.count > 0 && pieces.items[0].worker != draft->members[0])
            consider(search, (Choice){CHOICE_SINGLE, .worker = pieces.items[0].worker});
    }
}

Choice choose_sharding(Draft *draft, const Node *node) {
    Search search = {draft, node, .best = {CHOICE_SINGLE, .worker = draft->members[0]}};
    if (draft->cluster->count == 1)
        return search.best;
    if (!node->forced_split) {
        consider_singles(&search);
        if (draft->values[node->outputs[0].value].consumed)
            consider(&search, (Choice){CHOICE_REPLICATED});
    }
    for (int label = 0; label < node->space.rank; label++)
        consider_cuts(&search, label);
    return search.best;
}
