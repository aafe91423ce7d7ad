// First makes all that needs memory, then swaps it in, which cannot fail.
#include "coordinator/commit.h"

#include <stdlib.h>
#include <string.h>

// The next version of a resident.
typedef struct {
    Resident *resident;
    bool is_edited;
    TensorType type;
    Contents contents; // if it is edited and durable
    unsigned edited_axes;
    Piece *pieces;
    int piece_count;
} Change;

// The pieces that the resident has, if they stay, and then those that the plan placed.
static bool gather_pieces(const Execution *execution, const Placement *placed, Change *change, Error *error) {
    int staying = change->is_edited ? 0 : change->resident->piece_count;
    change->piece_count = staying + placed->count;
    change->pieces = calloc((size_t)change->piece_count + 1, sizeof(Piece));
    if (!change->pieces)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < change->piece_count; i++) {
        Piece *piece = &change->pieces[i];
        *piece = i < staying ? change->resident->pieces[i] : placed->items[i - staying];
        if (piece->buffer == 0)
            piece->buffer = execution->shares[piece->worker].first_buffer + (uint64_t)piece->slot;
        piece->room += piece->reclaimed;
        piece->reclaimed = 0;
    }
    return true;
}

static bool apply_edit(const Commit *commit, const Edit *edit, Change *change, Error *error) {
    const Splice *splice = &edit->splice;
    change->type.shape.dims[splice->axis] += edit->inserted - (splice->stop - splice->start);
    change->edited_axes |= 1U << splice->axis;
    if (!change->resident->is_durable)
        return true;
    if (!contents_remove(&change->contents, splice->axis, splice->start, splice->stop, error))
        return false;
    if (edit->download >= 0 && !contents_append(&change->contents, &commit->store->spool, splice->axis,
                                                &commit->execution->downloads[edit->download], error))
        return false;
    change->contents.type = change->type;
    return true;
}

static bool prepare_inputs(const Commit *commit, Change *changes, Error *error) {
    const Plan *plan = commit->execution->plan;
    for (int i = 0; i < plan->input_count; i++) {
        const PlannedInput *planned = &plan->inputs[i];
        Resident *resident = commit->residents[i];
        if (!planned->edited && planned->pieces.count == 0)
            continue;
        changes[i] = (Change){resident, planned->edited, resident->type};
        if (planned->edited && resident->is_durable &&
            !contents_copy(&changes[i].contents, &resident->contents, true, error))
            return false;
        if (!gather_pieces(commit->execution, &planned->pieces, &changes[i], error))
            return false;
    }
    for (int i = 0; i < plan->edits.count; i++) {
        if (!apply_edit(commit, &plan->edits.items[i], &changes[plan->edits.items[i].input], error))
            return false;
    }
    return true;
}

static bool prepare_outputs(const Commit *commit, Change *changes, Resident **kept, Error *error) {
    const Execution *execution = commit->execution;
    for (size_t i = 0; i < commit->job->n_outputs; i++) {
        const Plait__Keep *keep = commit->job->outputs[i]->keep;
        const PlannedOutput *output = &execution->plan->outputs[i];
        if (!keep)
            continue;
        kept[i] = store_create(commit->store, *keep->name ? keep->name : NULL, &output->type, error);
        if (!kept[i])
            return false;
        kept[i]->is_durable = !keep->transient;
        changes[i] = (Change){kept[i], .type = output->type};
        if (kept[i]->is_durable &&
            !contents_copy(&kept[i]->contents, &execution->downloads[output->download], false, error))
            return false;
        if (!gather_pieces(execution, &output->kept, &changes[i], error))
            return false;
    }
    return store_reserve_names(commit->store, (int)commit->job->n_outputs, error);
}

static void swap_in(Change *change, Team *team) {
    Resident *resident = change->resident;
    resident->type = change->type;
    resident->edited_axes |= change->edited_axes;
    resident->generation += !change->is_edited;
    if (change->is_edited) {
        contents_release(&resident->contents);
        resident->contents = change->contents;
    }
    resident_place_take(resident, team, change->pieces, change->piece_count);
    *change = (Change){0};
}

bool commit_job(const Commit *commit, Resident **kept, Error *error) {
    Execution *execution = commit->execution;
    int inputs = execution->plan->input_count;
    int outputs = (int)commit->job->n_outputs;
    for (int i = 0; i < execution->plan->downloads.count; i++)
        contents_seal(&execution->downloads[i]);
    Change *changes = ARENA_NEW(&execution->arena, Change, inputs + outputs);
    if (!changes)
        return FAIL_NO_MEMORY(error);
    bool is_ready =
        prepare_inputs(commit, changes, error) && prepare_outputs(commit, changes + inputs, kept, error);
    for (int i = 0; i < inputs + outputs; i++) {
        if (is_ready && changes[i].resident)
            swap_in(&changes[i], execution->team);
        contents_release(&changes[i].contents);
        free(changes[i].pieces);
    }
    for (int i = 0; i < outputs; i++) {
        if (kept[i] && is_ready) {
            kept[i]->references++;
            store_publish_take(commit->store, kept[i], commit->client);
        } else if (kept[i]) {
            store_release(commit->store, kept[i]);
            kept[i] = NULL;
        }
    }
    return is_ready;
}
