#include "coordinator/store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

Resident *store_create(Store *store, const char *name, const TensorType *type, Error *error) {
    Resident *resident = malloc(sizeof *resident);
    if (resident) {
        *resident = (Resident){++store->last_id, name ? strdup(name) : NULL, .references = 1, .type = *type};
        if ((!name || resident->name) &&
            table_put(&store->by_id, &resident->id, sizeof resident->id, resident))
            return resident;
        free(resident->name);
    }
    free(resident);
    error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
    return NULL;
}

bool store_reserve_names(Store *store, int count, Error *error) {
    return table_reserve(&store->by_name, (size_t)count) || FAIL_NO_MEMORY(error);
}

void store_publish_take(Store *store, Resident *resident, uint64_t owner) {
    if (!resident->name) {
        resident->owner = owner;
        return;
    }
    Resident *replaced = table_get(&store->by_name, resident->name, strlen(resident->name));
    if (replaced)
        store_unpublish(store, replaced);
    if (!table_put(&store->by_name, resident->name, strlen(resident->name), resident))
        abort(); // room was reserved
}

Resident *store_find_name(const Store *store, const char *name, Error *error) {
    Resident *resident = table_get(&store->by_name, name, strlen(name));
    if (!resident)
        error_set(error, ERROR_NOT_FOUND, "there is no resident tensor named '%s'", name);
    return resident;
}

Resident *store_find_unnamed(const Store *store, uint64_t id, uint64_t owner, Error *error) {
    Resident *resident = table_get(&store->by_id, &id, sizeof id);
    if (resident && resident->owner == owner)
        return resident;
    error_set(error, ERROR_NOT_FOUND, "this client has no unnamed resident tensor with id %" PRIu64, id);
    return NULL;
}

void store_unpublish(Store *store, Resident *resident) {
    if (resident->name)
        table_remove(&store->by_name, resident->name, strlen(resident->name));
    resident->owner = 0;
    store_release(store, resident);
}

void store_release(Store *store, Resident *resident) {
    if (--resident->references > 0)
        return;
    resident_place_take(resident, NULL, NULL, 0);
    table_remove(&store->by_id, &resident->id, sizeof resident->id);
    contents_release(&resident->contents);
    free(resident->name);
    free(resident);
}

// Removing an entry can move others, even to before the cursor, so the table is walked until a walk finds
// none.
static void unpublish_all(Store *store, bool every, uint64_t owner) {
    for (bool found = true; found;) {
        found = false;
        size_t cursor = 0;
        for (Resident *resident; (resident = table_next(&store->by_id, &cursor));) {
            if (every || resident->owner == owner) {
                store_unpublish(store, resident);
                found = true;
            }
        }
    }
}

void store_forget_owner(Store *store, uint64_t owner) {
    unpublish_all(store, false, owner);
}

void store_forget_team(Store *store, const Team *team) {
    size_t cursor = 0;
    for (Resident *resident; (resident = table_next(&store->by_id, &cursor));) {
        if (resident->team != team)
            continue;
        resident->is_lost |= !resident->is_durable && resident->piece_count > 0;
        resident->piece_count = 0;
        resident->generation++;
        resident_place_take(resident, NULL, NULL, 0);
    }
}

void store_count_evictable(const Store *store, const Team *team, int64_t *bytes) {
    size_t cursor = 0;
    for (const Resident *resident; (resident = table_next(&store->by_id, &cursor));) {
        for (int i = 0; resident->team == team && resident->is_durable && i < resident->piece_count; i++)
            bytes[resident->pieces[i].worker] += resident->pieces[i].buffer_bytes;
    }
}

void store_evict(Store *store, Team *team) {
    size_t cursor = 0;
    for (Resident *resident; (resident = table_next(&store->by_id, &cursor));) {
        if (resident->team == team && resident->is_durable) {
            resident->generation++;
            resident_place_take(resident, NULL, NULL, 0);
        }
    }
}

static bool has_buffer(const Piece *pieces, int count, const Piece *wanted) {
    for (int i = 0; i < count; i++) {
        if (pieces[i].worker == wanted->worker && pieces[i].buffer == wanted->buffer)
            return true;
    }
    return false;
}

void resident_place_take(Resident *resident, Team *team, Piece *pieces, int count) {
    for (int i = 0; i < resident->piece_count; i++) {
        Piece *piece = &resident->pieces[i];
        Member *member = resident->team->members[piece->worker];
        member->held_bytes -= piece->buffer_bytes;
        if (team != resident->team || !has_buffer(pieces, count, piece))
            member_free_buffer(member, piece->buffer);
    }
    for (int i = 0; i < count; i++)
        team->members[pieces[i].worker]->held_bytes += pieces[i].buffer_bytes;
    free(resident->pieces);
    resident->team = team;
    resident->pieces = pieces;
    resident->piece_count = count;
    resident->version++;
}

void resident_describe(Arena *arena, const Resident *resident, Plait__Tensor *message) {
    wire_describe(arena, message, &resident->type);
    message->id = resident->id;
    message->name = resident->name ? resident->name : "";
    message->durable = resident->is_durable;
    message->lost = resident->is_lost;
    for (int i = 0; i < resident->piece_count; i++)
        message->bytes_on_workers += (uint64_t)resident->pieces[i].buffer_bytes;
}

void store_close(Store *store) {
    unpublish_all(store, true, 0);
    table_release(&store->by_id);
    table_release(&store->by_name);
    spool_close(&store->spool);
}
