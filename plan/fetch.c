#include "plan/fetch.h"

#include "core/numbers.h"
#include "plan/exchange.h"

enum {
    SCATTERED_ELEMENTS = 1 << 16
};

void boxes_cut_out(Arena *arena, BoxList *boxes, const Box *hole, BoxList *taken) {
    for (int i = boxes->count - 1; i >= 0; i--) {
        Box common;
        if (!box_intersect(&boxes->items[i], hole, &common))
            continue;
        Box rest[2 * MAX_RANK];
        int count = box_subtract(&boxes->items[i], &common, rest);
        boxes->items[i] = boxes->items[--boxes->count];
        for (int j = 0; j < count; j++)
            LIST_APPEND(arena, boxes, rest[j]);
        if (taken)
            LIST_APPEND(arena, taken, common);
    }
}

static int64_t boxes_count(const BoxList *boxes) {
    int64_t count = 0;
    for (int i = 0; i < boxes->count; i++)
        count += box_count(&boxes->items[i]);
    return count;
}

// A piece that holds all of the box, on that worker or, for -1, on any. NULL if there is none.
static Piece *find_holder(const Placement *pieces, int worker, const Box *box) {
    for (int i = 0; i < pieces->count; i++) {
        Piece *piece = &pieces->items[i];
        if ((worker < 0 || piece->worker == worker) && box_contains(&piece->box, box))
            return piece;
    }
    return NULL;
}

static void upload_missing(Draft *draft, int value, const Need *need) {
    const Placement *pieces = &draft->values[value].pieces;
    if (box_count(&need->box) == 0 || find_holder(pieces, -1, &need->box))
        return;
    BoxList missing = {0};
    LIST_APPEND(&draft->scratch, &missing, need->box);
    for (int i = 0; i < pieces->count; i++)
        boxes_cut_out(&draft->scratch, &missing, &pieces->items[i].box, NULL);
    if (missing.count > 0 && !draft_is_stored(draft, value)) {
        error_set(draft->error, ERROR_LOST, "part of '%s' is on none of the workers",
                  draft_value(draft, value)->name);
        return;
    }
    // Sending a sliver twice is better than holding the rest twice, to join it with the sliver.
    if (draft->is_frugal && boxes_count(&missing) >= box_count(&need->box) - box_count(&need->box) / 8) {
        missing.count = 0;
        LIST_APPEND(&draft->scratch, &missing, need->box);
    }
    for (int i = 0; i < missing.count; i++) {
        Piece piece = draft_new_piece(draft, value, need->worker, &missing.items[i]);
        Location location = piece_location(&piece, draft_value(draft, value)->type.dtype, &piece.box);
        draft_ship(draft, STEP_RECEIVE, &location, value, &piece.box);
        draft_add_piece(draft, value, &piece);
    }
}

// When a row of a grid wants one box, each gets a slice of it from the coordinator and they gather the rest,
// so that no worker has to send it to all. What every worker wants is broadcast instead.
static void scatter_shared_upload(Draft *draft, int value, const Need *needs, int count, int first) {
    const Box *box = &needs[first].box;
    if (box_count(box) < SCATTERED_ELEMENTS || find_holder(&draft->values[value].pieces, -1, box))
        return;
    int sharers = 0;
    for (int i = 0; i < count; i++) {
        if (i < first && box_equal(&needs[i].box, box))
            return;
        sharers += box_equal(&needs[i].box, box);
    }
    int axis = 0;
    while (box->shape.dims[axis] == 1)
        axis++;
    for (int i = first, index = 0; sharers > 1 && sharers < draft->cluster->count && i < count; i++) {
        if (!box_equal(&needs[i].box, box))
            continue;
        int64_t length = divide_up(box->shape.dims[axis], sharers);
        int64_t start = min_i64(box->start[axis] + index++ * length, box_stop(box, axis));
        Need slice = needs[i];
        box_set_range(&slice.box, axis, start, min_i64(start + length, box_stop(box, axis)));
        upload_missing(draft, value, &slice);
    }
}

// Fills a new piece from the others, from those on its own worker first.
static void assemble(Exchange *exchange, int value, const Piece *target) {
    Draft *draft = exchange->draft;
    const Placement *pieces = &draft->values[value].pieces;
    DType dtype = draft_value(draft, value)->type.dtype;
    BoxList missing = {0};
    BoxList found = {0};
    LIST_APPEND(&draft->scratch, &missing, target->box);
    for (int turn = 0; turn < 2 * pieces->count && missing.count > 0; turn++) {
        const Piece *source = &pieces->items[turn % pieces->count];
        if ((source->worker == target->worker) != (turn < pieces->count))
            continue;
        found.count = 0;
        boxes_cut_out(&draft->scratch, &missing, &source->box, &found);
        for (int i = 0; i < found.count; i++) {
            Location to = piece_location(target, dtype, &found.items[i]);
            Location from = piece_location(source, dtype, &found.items[i]);
            exchange_move(exchange, &to, &from);
        }
    }
}

static bool all_want_one_box(const Placement *targets) {
    for (int i = 1; i < targets->count; i++) {
        if (!box_equal(&targets->items[i].box, &targets->items[0].box))
            return false;
    }
    return true;
}

// A broadcast needs every member of the communicator, and each exactly once.
static bool try_broadcast(Exchange *exchange, int value, const Placement *targets, const Piece *holder) {
    Draft *draft = exchange->draft;
    DType dtype = draft_value(draft, value)->type.dtype;
    if (targets->count != draft->cluster->count - 1)
        return false;
    Operand *operands = ARENA_NEW(&draft->scratch, Operand, draft->cluster->count);
    for (int i = 0; i < targets->count; i++) {
        const Piece *target = &targets->items[i];
        if (!operands || operand_is_present(&operands[target->worker]))
            return false;
        operands[target->worker] = piece_location(target, dtype, &target->box).operand;
    }
    Location source = piece_location(holder, dtype, &targets->items[0].box);
    exchange_broadcast(exchange, operands, &source);
    return true;
}

static void fill_pieces(Draft *draft, int value, const Placement *targets) {
    Exchange exchange = {.draft = draft};
    Collective pattern = COLLECTIVE_ALL_TO_ALL;
    const Piece *holder = NULL;
    if (all_want_one_box(targets)) {
        holder = find_holder(&draft->values[value].pieces, -1, &targets->items[0].box);
        pattern = holder ? COLLECTIVE_BROADCAST : COLLECTIVE_ALL_GATHER;
    }
    if (!holder || !try_broadcast(&exchange, value, targets, holder)) {
        for (int i = 0; i < targets->count; i++)
            assemble(&exchange, value, &targets->items[i]);
    }
    exchange_finish(&exchange, pattern);
    for (int i = 0; i < targets->count; i++)
        draft_add_piece(draft, value, &targets->items[i]);
}

// By how many a copy for the need would add to what its worker keeps, since it replaces the new pieces in it.
static int64_t added_elements(const Draft *draft, int value, const Need *need) {
    const Placement *pieces = &draft->values[value].pieces;
    int64_t added = box_count(&need->box);
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = &pieces->items[i];
        if (piece->worker == need->worker && piece->buffer == 0 && box_contains(&need->box, &piece->box))
            added -= box_count(&piece->box);
    }
    return max_i64(added, 0);
}

static void fetch_pieces(Draft *draft, int value, Need *needs, int count) {
    DType dtype = draft_value(draft, value)->type.dtype;
    for (int i = 0; i < count; i++) {
        if (draft_is_stored(draft, value))
            scatter_shared_upload(draft, value, needs, count, i);
        upload_missing(draft, value, &needs[i]);
    }
    Placement targets = {0};
    for (int i = 0; i < count; i++) {
        Need *need = &needs[i];
        if (box_count(&need->box) == 0)
            continue;
        Piece *holder = find_holder(&draft->values[value].pieces, need->worker, &need->box);
        Piece copy = holder ? (Piece){0} : draft_new_piece(draft, value, need->worker, &need->box);
        Piece *piece = holder ? holder : &copy;
        need->operand = piece_location(piece, dtype, &need->box).operand;
        piece->read = piece->was_read ? box_hull(&piece->read, &need->box) : need->box;
        piece->was_read = true;
        if (holder)
            continue;
        copy.is_copy = true;
        copy.is_passing = !draft_take_room_for_copy(
            draft, value, (double)added_elements(draft, value, need) * (double)dtype_size(dtype));
        LIST_APPEND(&draft->scratch, &targets, copy);
    }
    if (targets.count > 0)
        fill_pieces(draft, value, &targets);
}

Operand fetch_show(Draft *draft, const Node *node, const Need *source, const Box *box) {
    const ViewHooks *view = node->op->view;
    Operand shown = source->operand;
    if (!view->apply(node, &source->box, box, &shown.layout)) {
        shown = emit_converted(draft_emitter(draft, source->worker), &source->operand, source->operand.dtype);
        view->apply(node, &source->box, box, &shown.layout);
    }
    shown.dtype = node->outputs[0].type.dtype;
    return shown;
}

static void fetch_through_view(Draft *draft, const Node *node, Need *needs, int count) {
    const ViewHooks *view = node->op->view;
    Need *sources = ARENA_NEW(&draft->scratch, Need, count);
    int *served = ARENA_NEW(&draft->scratch, int, count);
    if (!sources || !served)
        return;
    int source_count = 0;
    for (int i = 0; i < count; i++) {
        if (box_count(&needs[i].box) == 0)
            continue;
        served[source_count] = i;
        sources[source_count++] = (Need){needs[i].worker, view->source(node, &needs[i].box)};
    }
    fetch(draft, node->inputs[0].value, sources, source_count);
    for (int i = 0; i < source_count && !draft_failed(draft); i++)
        needs[served[i]].operand = fetch_show(draft, node, &sources[i], &needs[served[i]].box);
}

void fetch(Draft *draft, int value, Need *needs, int count) {
    for (int i = 0; i < count; i++) {
        if (box_count(&needs[i].box) > 0)
            continue;
        Emitter *emitter = draft_emitter(draft, needs[i].worker);
        needs[i].operand =
            emitter->temporary(emitter, draft_value(draft, value)->type.dtype, &needs[i].box.shape);
    }
    const Node *view = draft_view_of(draft, value);
    if (view)
        fetch_through_view(draft, view, needs, count);
    else
        fetch_pieces(draft, value, needs, count);
}

NeedList fetch_survey(Draft *draft, int value) {
    NeedList found = {0};
    if (shape_count(&draft_value(draft, value)->type.shape) == 0)
        return found;
    const Node *node = draft_view_of(draft, value);
    if (!node) {
        const Placement *pieces = &draft->values[value].pieces;
        found.items = ARENA_NEW(&draft->scratch, Need, pieces->count);
        found.count = found.capacity = found.items ? pieces->count : 0;
        for (int i = 0; i < found.count; i++) {
            found.items[i].worker = pieces->items[i].worker;
            found.items[i].box = pieces->items[i].box;
        }
        return found;
    }
    found = fetch_survey(draft, node->inputs[0].value);
    int shown = 0;
    for (int i = 0; i < found.count; i++) {
        Box image;
        if (!node->op->view->image(node, &found.items[i].box, &image))
            continue;
        found.items[shown].worker = found.items[i].worker;
        found.items[shown++].box = image;
    }
    found.count = shown;
    return found;
}

int fetch_source(const Draft *draft, int value, Box *box) {
    for (const Node *node = draft_view_of(draft, value); node; node = draft_view_of(draft, value)) {
        *box = node->op->view->source(node, box);
        value = node->inputs[0].value;
    }
    return value;
}
