// The store of resident tensors. A durable one has its contents here, and its pieces on the workers are a
// cache; a transient one exists only as those pieces.
//
// A resident changes only when a job commits, and no other job uses it meanwhile. Giving its name to another
// leaves it alive for the jobs that hold it.
#pragma once

#include "coordinator/contents.h"
#include "coordinator/membership.h"

enum {
    NAME_LIMIT = 1024
};

typedef struct {
    uint64_t id;
    char *name;     // NULL for an unnamed one
    uint64_t owner; // of an unnamed one: its client, until that lets go; else 0
    int references; // its name or its owner, and jobs
    TensorType type;
    bool is_durable;
    bool is_lost;
    Contents contents;

    Team *team; // that has its pieces, or NULL
    Piece *pieces;
    int piece_count;

    uint64_t version;     // grows with every change of its contents or its pieces
    uint64_t generation;  // grows when it is placed differently, but not when it only grows or shrinks
    unsigned edited_axes; // a bit for each axis along which it has grown or shrunk
    int running_jobs;
    bool is_being_edited;
} Resident;

// Zeroed at first, but for the spool.
typedef struct {
    Spool spool;
    Table by_id;
    Table by_name;
    uint64_t last_id;
} Store;

// A resident that nothing refers to yet but the caller's reference. `name` may be NULL.
MUST_CHECK Resident *store_create(Store *store, const char *name, const TensorType *type, Error *error);

// Makes sure that as many more names can be published without failing.
MUST_CHECK bool store_reserve_names(Store *store, int count, Error *error);

// Gives the caller's reference to the resident's name, in place of any other of that name, or else to the
// owner.
void store_publish_take(Store *store, Resident *resident, uint64_t owner);

// These add no reference, and fail as not found.
Resident *store_find_name(const Store *store, const char *name, Error *error);
Resident *store_find_unnamed(const Store *store, uint64_t id, uint64_t owner, Error *error);

// Takes away its name or its owner.
void store_unpublish(Store *store, Resident *resident);
void store_release(Store *store, Resident *resident);
void store_forget_owner(Store *store, uint64_t owner);

// Forgets the pieces on a team that is gone; a transient resident that had any is lost.
void store_forget_team(Store *store, const Team *team);

// Adds up, by rank, the bytes of the team's pieces that the store could send again.
void store_count_evictable(const Store *store, const Team *team, int64_t *bytes);

// Has an idle team drop those pieces.
void store_evict(Store *store, Team *team);

// Takes over an array from malloc as its placement, and has the workers free the buffers that it leaves out.
void resident_place_take(Resident *resident, Team *team, Piece *pieces, int count);

void resident_describe(Arena *arena, const Resident *resident, Plait__Tensor *message);

// When no job is left.
void store_close(Store *store);
