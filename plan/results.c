#include "plan/results.h"

#include "plan/estimate.h"
#include "plan/spread.h"
#include "plan/update.h"

// What a worker keeps of one resident beyond the job is bounded, so that varied uses cannot pile up copies.
enum {
    CACHED_PIECES_PER_WORKER = 64,
    CACHED_COPIES_PER_WORKER = 2
};

static double download_seconds(Draft *draft, int value) {
    const TensorType *type = &draft_value(draft, value)->type;
    NeedList pieces = fetch_survey(draft, value);
    int64_t most = pieces.count > 0 ? box_count(&pieces.items[0].box) : shape_count(&type->shape);
    return shipping_seconds(draft, (double)tensor_type_bytes(type), (double)(most * dtype_size(type->dtype)));
}

int results_claim_download(Draft *draft, int value) {
    Plan *plan = draft->plan;
    if (draft->values[value].download == 0) {
        Download download = {draft_value(draft, value)->type, draft_is_at_hand(draft, value) ? value : -1};
        LIST_APPEND(&plan->arena, &plan->downloads, download);
        draft->values[value].download = plan->downloads.count;
        if (download.input < 0 && draft->cluster->count > 0)
            plan->seconds += download_seconds(draft, value);
    }
    return draft->values[value].download - 1;
}

static void send_box(Draft *draft, const Need *need, int download) {
    if (draft_failed(draft))
        return;
    Location location = {need->worker, need->operand};
    location.operand = draft_dense(draft, &location);
    draft_ship(draft, STEP_SEND, &location, download, &need->box);
}

static void send_in_parts(Draft *draft, int value, const Need *need, int download) {
    NeedList parts = spread_parts(draft, value, need);
    for (int i = 0; i < parts.count; i++) {
        spread_borrow(draft, value, &parts.items[i]);
        send_box(draft, &parts.items[i], download);
    }
}

int results_download(Draft *draft, int value) {
    bool was_sent = draft->values[value].download > 0;
    int index = results_claim_download(draft, value);
    if (was_sent || draft_is_at_hand(draft, value) ||
        shape_count(&draft_value(draft, value)->type.shape) == 0)
        return index;
    NeedList cover = spread_cover(draft, value);
    // A view or a resident may need an upload or a dense copy before it can be sent.
    bool goes_in_parts =
        draft->is_frugal && (draft_view_of(draft, value) || draft_value(draft, value)->resident >= 0);
    if (!goes_in_parts)
        fetch(draft, value, cover.items, cover.count);
    for (int i = 0; i < cover.count; i++) {
        if (goes_in_parts)
            send_in_parts(draft, value, &cover.items[i], index);
        else
            send_box(draft, &cover.items[i], index);
    }
    return index;
}

static void keep_piece(Draft *draft, Placement *placement, const Piece *piece) {
    Slot *slot = draft_slot(draft, piece);
    if (slot->role == SLOT_TEMPORARY)
        slot->role = SLOT_KEPT;
    LIST_APPEND(&draft->plan->arena, placement, *piece);
}

static bool shows_unplaced_resident(const Draft *draft, int value) {
    Box box = box_whole(&draft_value(draft, value)->type.shape);
    int source = fetch_source(draft, value, &box);
    return draft_value(draft, source)->resident >= 0 && draft->values[source].pieces.count == 0;
}

// Without placing the resident that it is copied from.
static void keep_in_parts(Draft *draft, int value, const NeedList *cover, Placement *placement) {
    for (int i = 0; i < cover->count && !draft_failed(draft); i++) {
        Piece piece = draft_new_piece(draft, value, cover->items[i].worker, &cover->items[i].box);
        Location target = piece_location(&piece, draft_value(draft, value)->type.dtype, &piece.box);
        spread_copy(draft, value, &piece.box, &target);
        if (!draft_failed(draft))
            keep_piece(draft, placement, &piece);
    }
}

// A kept tensor owns its buffers, so it takes one over only if that is a temporary which holds just its
// piece.
static void keep_value(Draft *draft, int value, Placement *placement) {
    if (shape_count(&draft_value(draft, value)->type.shape) == 0)
        return;
    NeedList cover = spread_cover(draft, value);
    if (draft->is_frugal && shows_unplaced_resident(draft, value)) {
        keep_in_parts(draft, value, &cover, placement);
        return;
    }
    fetch(draft, value, cover.items, cover.count);
    for (int i = 0; i < cover.count && !draft_failed(draft); i++) {
        const Need *part = &cover.items[i];
        Piece piece = {part->worker, part->box, part->operand.layout, .slot = part->operand.slot,
                       .buffer_bytes = box_count(&part->box) * dtype_size(part->operand.dtype)};
        const Slot *slot = draft_slot(draft, &piece);
        if (slot->role != SLOT_TEMPORARY || slot->bytes != piece.buffer_bytes ||
            !layout_is_dense(&piece.layout)) {
            piece = draft_new_piece(draft, value, part->worker, &part->box);
            Operand copy = piece_location(&piece, part->operand.dtype, &piece.box).operand;
            emit_copy(draft_emitter(draft, part->worker), &copy, &part->operand);
        }
        if (!draft_failed(draft))
            keep_piece(draft, placement, &piece);
    }
}

static bool is_worth_caching(const Draft *draft, int value, int index) {
    const Placement *pieces = &draft->values[value].pieces;
    const Piece *piece = &pieces->items[index];
    int count = 0;
    double elements = 0;
    for (int i = 0; i < pieces->count; i++) {
        const Piece *other = &pieces->items[i];
        if (other->worker != piece->worker)
            continue;
        if (i > index && !other->is_passing && box_contains(&other->box, &piece->box))
            return false;
        if (i == index || draft_slot(draft, other)->role != SLOT_TEMPORARY) {
            count++;
            elements += (double)box_count(&other->box);
        }
    }
    double whole = (double)shape_count(&draft_value(draft, value)->type.shape);
    return count <= CACHED_PIECES_PER_WORKER && elements <= CACHED_COPIES_PER_WORKER * whole;
}

// The value is the last version of a resident input.
static void settle_resident(Draft *draft, int value) {
    int input = draft_value(draft, value)->resident;
    PlannedInput *planned = &draft->plan->inputs[input];
    const Placement *pieces = &draft->values[value].pieces;
    planned->edited = value != input;
    if (planned->edited) {
        planned->shape = draft_value(draft, value)->type.shape;
        update_settle_pieces(draft, value);
    }
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = &pieces->items[i];
        if (planned->edited ||
            (piece->buffer == 0 && !piece->is_passing && is_worth_caching(draft, value, i)))
            keep_piece(draft, &planned->pieces, piece);
    }
}

static void note_sizes(Draft *draft) {
    for (int value = 0; value < draft->graph->values.count; value++) {
        const Shape *shape = &draft_value(draft, value)->type.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            LIST_APPEND(&draft->plan->arena, &draft->plan->sizes, shape->dims[axis]);
    }
}

void results_finish(Draft *draft) {
    const PlanRequest *request = draft->request;
    if (draft->plan->edits.count > 0)
        note_sizes(draft);
    for (int i = 0; i < request->output_count && !draft_failed(draft); i++) {
        const PlanOutput *output = &request->outputs[i];
        draft->plan->outputs[i].type = draft_value(draft, output->value)->type;
        draft->plan->outputs[i].download = output->download ? results_download(draft, output->value) : -1;
    }
    // Residents claim their buffers before kept outputs, which copy from any that is claimed.
    for (int value = 0; value < draft->graph->values.count && !draft_failed(draft); value++) {
        if (draft_value(draft, value)->resident >= 0 && !draft_value(draft, value)->superseded)
            settle_resident(draft, value);
    }
    for (int i = 0; i < request->output_count && !draft_failed(draft); i++) {
        // What the coordinator already stores is placed by the first job that uses it.
        const PlanOutput *output = &request->outputs[i];
        if (output->keep && !(output->download && draft_is_at_hand(draft, output->value)))
            keep_value(draft, output->value, &draft->plan->outputs[i].kept);
    }
}
