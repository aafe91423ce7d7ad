#include "plan/update.h"

#include "core/numbers.h"
#include "plan/explain.h"
#include "plan/results.h"
#include "plan/spread.h"

// A small resident gets room for this much, unless its worker has little, since each move costs a new plan.
enum {
    LEAST_CAPACITY = 16,
    LEAST_CAPACITY_BYTES = 256 << 10,
    SMALL_RESIDENTS_IN_MEMORY = 4096
};

// Of a worker's free memory. Residents that double into more would fill over half of what they can ever have.
static const double crowding_share = 2.0 / 3;

static void copy_along(Draft *draft, const Piece *target, int axis, int64_t start, const Operand *source) {
    Box box = target->box;
    box_set_range(&box, axis, start, start + source->layout.shape.dims[axis]);
    Operand part = piece_location(target, source->dtype, &box).operand;
    if (box_count(&box) > 0)
        emit_copy(draft_emitter(draft, target->worker), &part, source);
}

static Operand range_of(const Piece *piece, DType dtype, int axis, int64_t start, int64_t stop) {
    Box box = piece->box;
    box_set_range(&box, axis, start, stop);
    return piece_location(piece, dtype, &box).operand;
}

// Growing by a factor makes an append cost only what it adds, on average. A large append gets less to spare,
// and so does any when memory is short.
static int64_t capacity_for(const Draft *draft, int value, int axis, int64_t length, int64_t added) {
    if (draft->is_frugal)
        return length + length / 8;
    TensorType position = draft_value(draft, value)->type;
    position.shape.dims[axis] = 1;
    int64_t bytes = LEAST_CAPACITY_BYTES;
    for (int worker = 0; worker < draft->cluster->count; worker++)
        bytes = min_i64(bytes, draft->cluster->workers[worker].memory_free / SMALL_RESIDENTS_IN_MEMORY);
    int64_t least = max_i64(bytes / max_i64(tensor_type_bytes(&position), 1), LEAST_CAPACITY);
    return max_i64(max_i64(2 * (length - added), length + length / 4), least);
}

static Piece new_piece_with_room(Draft *draft, int value, int worker, const Box *box, int axis,
                                 int64_t positions) {
    int64_t length = box->shape.dims[axis];
    Box capacity = *box;
    capacity.shape.dims[axis] = positions;
    Piece piece = draft_new_piece(draft, value, worker, &capacity);
    draft->placed_bytes[worker] += (double)piece.buffer_bytes;
    piece.box = *box;
    piece.layout.shape = box->shape;
    piece.room_axis = axis;
    piece.room = capacity.shape.dims[axis] - length;
    return piece;
}

static void remove_from_piece(Draft *draft, int value, Piece piece, const Splice *splice) {
    DType dtype = draft_value(draft, value)->type.dtype;
    int axis = splice->axis;
    int64_t start = piece.box.start[axis];
    int64_t stop = box_stop(&piece.box, axis);
    int64_t before = clamp_i64(splice->start, start, stop) - start;
    int64_t after = stop - clamp_i64(splice->stop, start, stop);
    Operand head = range_of(&piece, dtype, axis, start, start + before);
    Operand tail = range_of(&piece, dtype, axis, stop - after, stop);
    int64_t new_start = before > 0 ? start : stop - after - (splice->stop - splice->start);
    box_set_range(&piece.box, axis, new_start, new_start + before + after);
    if (before > 0 && after > 0 && splice->stop > splice->start) {
        piece = new_piece_with_room(draft, value, piece.worker, &piece.box, axis,
                                    capacity_for(draft, value, axis, before + after, before + after));
        copy_along(draft, &piece, axis, new_start, &head);
        copy_along(draft, &piece, axis, new_start + before, &tail);
    } else if (before + after < stop - start) {
        piece.layout = before > 0 ? head.layout : tail.layout;
        if (before > 0 && piece.room_axis == axis) {
            piece.reclaimed += piece.room + stop - start - before;
            piece.room = 0;
        }
    }
    draft_add_piece(draft, value, &piece);
}

// What the pieces that reach the end of the axis leave uncovered of the positions after it.
static BoxList unserved_columns(Draft *draft, const Placement *pieces, int axis, const Box *added) {
    BoxList missing = {0};
    LIST_APPEND(&draft->scratch, &missing, *added);
    for (int i = 0; i < pieces->count; i++) {
        Box column = pieces->items[i].box;
        if (box_stop(&column, axis) != added->start[axis])
            continue;
        box_set_range(&column, axis, added->start[axis], box_stop(added, axis));
        boxes_cut_out(&draft->scratch, &missing, &column, NULL);
    }
    return missing;
}

// Gives the columns that no piece serves to the workers that have what is appended to them, whole along the
// axis.
static NeedList place_columns(Draft *draft, int appended, int axis, BoxList *missing, const Box *added) {
    NeedList columns = {0};
    NeedList candidates = fetch_survey(draft, appended);
    Need anywhere = {draft->home, *added};
    LIST_APPEND(&draft->scratch, &candidates, anywhere);
    for (int i = 0; i < candidates.count; i++) {
        BoxList taken = {0};
        box_set_range(&candidates.items[i].box, axis, added->start[axis], box_stop(added, axis));
        boxes_cut_out(&draft->scratch, missing, &candidates.items[i].box, &taken);
        for (int j = 0; j < taken.count; j++) {
            Need column = {candidates.items[i].worker, taken.items[j]};
            box_set_range(&column.box, axis, 0, added->start[axis]);
            LIST_APPEND(&draft->scratch, &columns, column);
        }
    }
    return columns;
}

static bool has_room(const Piece *piece, int axis, int64_t added) {
    return piece->room_axis == axis && piece->room >= added;
}

static Piece lengthen(Draft *draft, int value, const Need *column, const Piece *piece, int axis,
                      int64_t added) {
    Box box = column->box;
    box.shape.dims[axis] += added;
    if (piece && has_room(piece, axis, added)) {
        Piece longer = *piece;
        longer.box = box;
        longer.layout.shape = box.shape;
        longer.room -= added;
        return longer;
    }
    Piece longer = new_piece_with_room(draft, value, column->worker, &box, axis,
                                       capacity_for(draft, value, axis, box.shape.dims[axis], added));
    double free = (double)draft->cluster->workers[column->worker].memory_free;
    draft->plan->crowds |=
        piece && !draft->is_frugal && draft->placed_bytes[column->worker] > crowding_share * free;
    copy_along(draft, &longer, axis, box.start[axis], &column->operand);
    return longer;
}

// A piece that moves is held twice until the job commits, and the caches of all layers move in the same job.
static bool grows_by_segment(const Draft *draft, const Piece *piece, int axis, int64_t added) {
    const WorkerProfile *worker = &draft->cluster->workers[piece->worker];
    return draft->is_frugal && !has_room(piece, axis, added) && worker->memory_held > worker->memory_free / 2;
}

static Piece next_segment(Draft *draft, int value, const Piece *piece, int axis, int64_t added) {
    Box box = piece->box;
    int64_t length = box_stop(&box, axis);
    box_set_range(&box, axis, length, length + added);
    return new_piece_with_room(draft, value, piece->worker, &box, axis,
                               capacity_for(draft, value, axis, length + added, added) - length);
}

static void append(Draft *draft, const Node *node, int axis) {
    int value = node->outputs[0].value;
    DType dtype = node->outputs[0].type.dtype;
    int64_t length = node->inputs[0].type.shape.dims[axis];
    Box added = box_whole(&node->inputs[1].type.shape);
    added.start[axis] = length;
    Placement before = draft->values[node->inputs[0].value].pieces;
    BoxList missing = unserved_columns(draft, &before, axis, &added);
    NeedList columns = place_columns(draft, node->inputs[1].value, axis, &missing, &added);
    fetch(draft, node->inputs[0].value, columns.items, columns.count);

    Placement growing = {0};
    for (int i = 0; i < columns.count && !draft_failed(draft); i++) {
        Piece longer = lengthen(draft, value, &columns.items[i], NULL, axis, added.shape.dims[axis]);
        LIST_APPEND(&draft->scratch, &growing, longer);
    }
    for (int i = 0; i < before.count; i++) {
        const Piece *piece = &before.items[i];
        if (box_stop(&piece->box, axis) < length) {
            draft_add_piece(draft, value, piece);
            continue;
        }
        if (grows_by_segment(draft, piece, axis, added.shape.dims[axis])) {
            draft_add_piece(draft, value, piece);
            Piece segment = next_segment(draft, value, piece, axis, added.shape.dims[axis]);
            LIST_APPEND(&draft->scratch, &growing, segment);
            continue;
        }
        Need column = {piece->worker, piece->box, piece_location(piece, dtype, &piece->box).operand};
        Piece longer = lengthen(draft, value, &column, piece, axis, added.shape.dims[axis]);
        LIST_APPEND(&draft->scratch, &growing, longer);
    }

    Need *needs = ARENA_NEW(&draft->scratch, Need, growing.count);
    for (int i = 0; needs && i < growing.count; i++) {
        needs[i] = (Need){growing.items[i].worker, growing.items[i].box};
        box_set_range(&needs[i].box, axis, 0, added.shape.dims[axis]);
    }
    if (needs)
        fetch(draft, node->inputs[1].value, needs, growing.count);
    for (int i = 0; i < growing.count && !draft_failed(draft); i++) {
        copy_along(draft, &growing.items[i], axis, length, &needs[i].operand);
        draft_add_piece(draft, value, &growing.items[i]);
    }
}

static bool grows_on_all_members(const Draft *draft, const Placement *pieces, int axis, int64_t length) {
    for (int member = 0; member < draft->member_count; member++) {
        bool has_end = false;
        for (int i = 0; i < pieces->count; i++)
            has_end |= pieces->items[i].worker == draft->members[member] &&
                       box_stop(&pieces->items[i].box, axis) == length;
        if (!has_end)
            return false;
    }
    return true;
}

// When memory is short, a resident that some workers have no part in the growth of stays where it lies only
// while those that have are not crowded, and its move there takes at most half of what is left.
static bool must_spread(Draft *draft, const Node *node, int axis) {
    const Placement *pieces = &draft->values[node->inputs[0].value].pieces;
    int64_t length = node->inputs[0].type.shape.dims[axis];
    int64_t added = node->inputs[1].type.shape.dims[axis];
    if (!draft->is_frugal)
        return false;
    if (pieces->count == 0)
        return length > 0 || fetch_survey(draft, node->inputs[1].value).count == 0;
    if (grows_on_all_members(draft, pieces, axis, length))
        return false;
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = &pieces->items[i];
        if (box_stop(&piece->box, axis) < length || has_room(piece, axis, added))
            continue;
        Box grown = piece->box;
        grown.shape.dims[axis] =
            capacity_for(draft, node->outputs[0].value, axis, grown.shape.dims[axis] + added, added);
        double bytes = (double)box_count(&grown) * (double)dtype_size(node->outputs[0].type.dtype);
        if (grows_by_segment(draft, piece, axis, added) ||
            bytes > draft_memory_left(draft, piece->worker) / 2)
            return true;
    }
    return false;
}

// Fills the part of a new piece that shows `source`, whose first position along the axis is at `offset`.
static void fill_from(Draft *draft, const Piece *piece, const Port *source, int axis, int64_t offset) {
    int64_t end = offset + source->type.shape.dims[axis];
    int64_t start = clamp_i64(piece->box.start[axis], offset, end);
    int64_t stop = clamp_i64(box_stop(&piece->box, axis), offset, end);
    if (start == stop)
        return;
    Location target = {piece->worker, range_of(piece, source->type.dtype, axis, start, stop)};
    Box box = piece->box;
    box_set_range(&box, axis, start - offset, stop - offset);
    spread_copy(draft, source->value, &box, &target);
}

// Lays the longer version out anew over all the workers, its spare room included.
static void append_and_spread(Draft *draft, const Node *node, int axis) {
    int value = node->outputs[0].value;
    Box capacity = box_whole(&node->outputs[0].type.shape);
    int64_t length = capacity.shape.dims[axis];
    capacity.shape.dims[axis] =
        capacity_for(draft, value, axis, length, node->inputs[1].type.shape.dims[axis]);
    NeedList slabs = spread_box(draft, &capacity, axis);
    for (int i = 0; i < slabs.count && slabs.items[i].box.start[axis] < length; i++) {
        const Need *slab = &slabs.items[i];
        Box box = slab->box;
        box_set_range(&box, axis, box.start[axis], min_i64(box_stop(&box, axis), length));
        Piece piece = new_piece_with_room(draft, value, slab->worker, &box, axis, slab->box.shape.dims[axis]);
        fill_from(draft, &piece, &node->inputs[0], axis, 0);
        fill_from(draft, &piece, &node->inputs[1], axis, node->inputs[0].type.shape.dims[axis]);
        draft_add_piece(draft, value, &piece);
    }
}

static Piece narrowed_to_read(const Piece *piece) {
    Piece part = *piece;
    part.box = piece->read;
    part.layout = layout_part(&piece->layout, &piece->box, &piece->read);
    if (box_stop(&part.box, part.room_axis) < box_stop(&piece->box, part.room_axis))
        part.room = part.reclaimed = 0;
    return part;
}

void update_settle_pieces(Draft *draft, int value) {
    Placement *pieces = &draft->values[value].pieces;
    Box whole = box_whole(&draft_value(draft, value)->type.shape);
    BoxList unread = {0};
    LIST_APPEND(&draft->scratch, &unread, whole);
    bool was_moved = false;
    for (int i = 0; i < pieces->count; i++) {
        was_moved |= pieces->items[i].is_copy;
        if (pieces->items[i].was_read)
            boxes_cut_out(&draft->scratch, &unread, &pieces->items[i].read, NULL);
    }
    bool follows_readers = was_moved && unread.count == 0;
    int count = 0;
    for (int i = 0; i < pieces->count; i++) {
        Piece piece = pieces->items[i];
        if (follows_readers ? !piece.was_read : piece.is_copy)
            continue;
        piece = follows_readers ? narrowed_to_read(&piece) : piece;
        piece.is_copy = piece.was_read = false;
        pieces->items[count++] = piece;
    }
    pieces->count = count;
}

// Later versions exist only on the workers, so what a stored resident has not yet sent them must go now.
static void place_whole(Draft *draft, int value) {
    if (!draft_is_stored(draft, value) || shape_count(&draft_value(draft, value)->type.shape) == 0)
        return;
    BoxList missing = {0};
    Box whole = box_whole(&draft_value(draft, value)->type.shape);
    LIST_APPEND(&draft->scratch, &missing, whole);
    for (int i = 0; i < draft->values[value].pieces.count; i++)
        boxes_cut_out(&draft->scratch, &missing, &draft->values[value].pieces.items[i].box, NULL);
    for (int i = 0; i < missing.count; i++) {
        NeedList slabs = spread_box(draft, &missing.items[i], -1);
        fetch(draft, value, slabs.items, slabs.count);
    }
}

// The store alone can make the change, and the first job that reads the result will choose its place.
static bool needs_no_worker(const Draft *draft, const Node *node) {
    int before = node->inputs[0].value;
    const Port *inserted = &node->inputs[1];
    return draft_is_stored(draft, before) && draft->values[before].pieces.count == 0 &&
           !draft->values[node->outputs[0].value].wanted &&
           (!port_is_present(inserted) || draft_is_at_hand(draft, inserted->value));
}

static void make_version(Draft *draft, const Node *node, const Splice *splice, bool adds_elements) {
    int before = node->inputs[0].value;
    if (!adds_elements || draft->values[before].pieces.count > 0)
        place_whole(draft, before);
    update_settle_pieces(draft, before);
    if (!adds_elements) {
        Placement pieces = draft->values[before].pieces;
        for (int i = 0; i < pieces.count; i++)
            remove_from_piece(draft, node->outputs[0].value, pieces.items[i], splice);
    } else if (must_spread(draft, node, splice->axis)) {
        append_and_spread(draft, node, splice->axis);
    } else {
        append(draft, node, splice->axis);
    }
}

void update_node(Draft *draft, const Node *node) {
    Splice splice = node->op->splice(node);
    int value = node->outputs[0].value;
    const Port *inserted = &node->inputs[1];
    Edit edit = {draft_value(draft, value)->resident, splice, .download = -1};
    if (draft->request->explain)
        explain_line(draft->plan, "%s(%s) -> %s, where it lies", node->op->name,
                     tensor_type_text(&node->inputs[0].type).chars,
                     tensor_type_text(&node->outputs[0].type).chars);

    bool adds_elements = port_is_present(inserted) && shape_count(&inserted->type.shape) > 0;
    if (!needs_no_worker(draft, node))
        make_version(draft, node, &splice, adds_elements);
    if (port_is_present(inserted))
        edit.inserted = inserted->type.shape.dims[splice.axis];
    if (adds_elements && draft->request->inputs[edit.input].stored)
        edit.download = results_download(draft, inserted->value);
    LIST_APPEND(&draft->plan->arena, &draft->plan->edits, edit);
}
