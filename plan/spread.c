#include "plan/spread.h"

#include <math.h>

#include "core/numbers.h"

enum {
    EVEN_POSITIONS_PER_WORKER = 4, // with as many, the rounding of cuts costs little
    MOST_PARTS = 16
};

// Of a worker's free memory, what a part may take without a thought.
static const double negligible_share = 1.0 / 128;

static int longest_axis(const Shape *shape, int axis_count) {
    int longest = 0;
    for (int axis = 1; axis < axis_count; axis++)
        longest = shape->dims[axis] > shape->dims[longest] ? axis : longest;
    return longest;
}

// Most ops want the last axis whole. Across the growing axis, every slab grows alike.
static int choose_axis(const Shape *shape, int workers, int growing_axis) {
    for (int axis = 0; axis < shape->rank - 1; axis++) {
        int64_t length = shape->dims[axis];
        if (axis != growing_axis &&
            (length % workers == 0 || length >= (int64_t)EVEN_POSITIONS_PER_WORKER * workers))
            return axis;
    }
    int axis = growing_axis >= 0 ? growing_axis : longest_axis(shape, shape->rank - 1);
    return shape->dims[axis] >= workers ? axis : longest_axis(shape, shape->rank);
}

// It does not change in the course of a draft, so tensors of one shape, such as keys and values, are cut
// alike. What grows can count on the memory that it gives up at the commit, as far as it fits until then.
static double weight_of(const Draft *draft, int worker, bool is_growing) {
    double free = (double)max_i64(draft->cluster->workers[worker].memory_free, 1);
    return is_growing ? fmin(free + draft->edited_bytes[worker], 2 * free) : free;
}

NeedList spread_box(Draft *draft, const Box *box, int growing_axis) {
    NeedList slabs = {0};
    int workers = draft->member_count;
    if (!draft->is_frugal || box->shape.rank == 0) {
        Need whole = {draft->home, *box};
        LIST_APPEND(&draft->scratch, &slabs, whole);
        return slabs;
    }
    double total = 0;
    for (int i = 0; i < workers; i++)
        total += weight_of(draft, draft->members[i], growing_axis >= 0);
    int axis = choose_axis(&box->shape, workers, growing_axis);
    int64_t start = box->start[axis];
    double weight = 0;
    for (int i = 0; i < workers; i++) {
        weight += weight_of(draft, draft->members[i], growing_axis >= 0);
        int64_t stop = box->start[axis] + llround(weight / total * (double)box->shape.dims[axis]);
        stop = i == workers - 1 ? box_stop(box, axis) : min_i64(stop, box_stop(box, axis));
        Need slab = {draft->members[i], *box};
        box_set_range(&slab.box, axis, start, stop);
        if (stop > start)
            LIST_APPEND(&draft->scratch, &slabs, slab);
        start = stop;
    }
    return slabs;
}

NeedList spread_cover(Draft *draft, int value) {
    NeedList cover = {0};
    Box whole = box_whole(&draft_value(draft, value)->type.shape);
    NeedList candidates = fetch_survey(draft, value);
    NeedList slabs = spread_box(draft, &whole, -1);
    for (int i = 0; i < slabs.count; i++)
        LIST_APPEND(&draft->scratch, &candidates, slabs.items[i]);
    BoxList missing = {0};
    BoxList found = {0};
    LIST_APPEND(&draft->scratch, &missing, whole);
    for (int i = 0; i < candidates.count; i++) {
        found.count = 0;
        boxes_cut_out(&draft->scratch, &missing, &candidates.items[i].box, &found);
        for (int j = 0; j < found.count; j++) {
            Need need = {candidates.items[i].worker, found.items[j]};
            LIST_APPEND(&draft->scratch, &cover, need);
        }
    }
    return cover;
}

NeedList spread_parts(Draft *draft, int value, const Need *need) {
    NeedList parts = {0};
    const Box *box = &need->box;
    double bytes = (double)box_count(box) * (double)dtype_size(draft_value(draft, value)->type.dtype);
    int64_t count =
        (int64_t)fmin(ceil(bytes / (negligible_share * weight_of(draft, need->worker, false))), MOST_PARTS);
    if (count < 2 || box->shape.rank == 0) {
        LIST_APPEND(&draft->scratch, &parts, *need);
        return parts;
    }
    // Runs of elements, since any other box of a reshaped value could need far more than it shows.
    int64_t most = divide_up(box_count(box), count);
    for (int64_t position = 0; position < box_count(box) && !draft_failed(draft);) {
        Need part = {need->worker, box_chunk(box, position, most)};
        LIST_APPEND(&draft->scratch, &parts, part);
        position += box_count(&part.box);
    }
    return parts;
}

void spread_borrow(Draft *draft, int value, Need *need) {
    Box box = need->box;
    Placement *pieces = &draft->values[fetch_source(draft, value, &box)].pieces;
    int count = pieces->count;
    double placed_bytes = draft->placed_bytes[need->worker];
    fetch(draft, value, need, 1);
    pieces->count = count;
    draft->placed_bytes[need->worker] = placed_bytes;
}

void spread_copy(Draft *draft, int value, const Box *box, const Location *target) {
    NeedList parts = spread_parts(draft, value, &(Need){target->worker, *box});
    for (int i = 0; i < parts.count; i++) {
        spread_borrow(draft, value, &parts.items[i]);
        if (draft_failed(draft))
            return;
        Operand place = target->operand;
        place.layout = layout_part(&place.layout, box, &parts.items[i].box);
        emit_copy(draft_emitter(draft, target->worker), &place, &parts.items[i].operand);
    }
}
