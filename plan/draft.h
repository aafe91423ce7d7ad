// A plan being written: the programs so far, and where each value lies at their end.
//
// Running out of memory is sticky in the arenas, so nothing here fails; the planner checks once for each
// node.
#pragma once

#include "plan/plan.h"

typedef struct {
    Placement pieces;                  // empty for a view, whose pieces are its source's
    int64_t granules[TENSOR_MAX_RANK]; // on whose multiples later nodes would like it cut
    bool wanted;                       // it leads to an output or to an update
    bool consumed;                     // a later node reads it, perhaps through views
    int uses;                          // as an input of a node, or as an output of the job
    const Node *reader;                // one of those nodes
    bool is_downloaded;
    int download;      // 1 + the index of its download, once it has one
    bool is_fused;     // it is made tile by tile for its one reader, and never stored whole
    bool is_postponed; // it is in a chain, which is drafted at its reader
    const Node *maker; // of the value that the reader of a chain reads: the chain's first node
} ValueState;

typedef struct {
    Emitter emitter; // writes to `worker`
    int worker;
    int node;

    const PlanRequest *request;
    const Graph *graph;
    const ClusterProfile *cluster;
    Plan *plan;
    Arena state;   // for what follows
    Arena scratch; // emptied after each node
    ValueState *values;
    bool is_frugal;
    int width; // the first this many of `members` may compute
    const int *members;
    int member_count;        // the workers that are able to take part in this job
    int home;                // the member that gets what no other has a claim to
    double room_for_copies;  // of residents, on all members together, in bytes
    bool *computes;          // by worker
    Error *error;            // set once if the job cannot be planned
    double *placed_bytes;    // by worker: in new pieces of residents, which stay
    double *edited_bytes;    // by worker: held in residents that the job edits
    double *bytes_by_worker; // room for one estimate at a time
} Draft;

// Where one worker's operand is.
typedef struct {
    int worker;
    Operand operand;
} Location;

void draft_init_emitter(Draft *draft);

// The emitter, turned to a worker.
Emitter *draft_emitter(Draft *draft, int worker);

int draft_add_slot(Draft *draft, int worker, const Slot *slot);
Slot *draft_slot(const Draft *draft, const Piece *piece);
void draft_add_step(Draft *draft, int worker, Step *step);

// A new dense piece of a value, which is not yet among its pieces.
Piece draft_new_piece(Draft *draft, int value, int worker, const Box *box);
void draft_add_piece(Draft *draft, int value, const Piece *piece);

// The part of a piece that holds the box.
Location piece_location(const Piece *piece, DType dtype, const Box *box);

// The operand itself if it is dense, else a dense copy.
Operand draft_dense(Draft *draft, const Location *location);

// Adds a step that receives the dense operand from the coordinator, or sends it there.
void draft_ship(Draft *draft, StepKind kind, const Location *location, int tensor, const Box *box);

const Value *draft_value(const Draft *draft, int value);

// The node that makes the value, if it is a view; else NULL.
const Node *draft_view_of(const Draft *draft, int value);

// Whether the coordinator has the value's bytes.
bool draft_is_stored(const Draft *draft, int value);

// Whether it is, and a download of it takes no worker.
bool draft_is_at_hand(const Draft *draft, int value);

// What a worker has free for a node, as far as is known before buffers are shared out. Unless the draft is
// frugal, some is kept back for later jobs.
double draft_memory_left(const Draft *draft, int worker);

// Whether so many bytes of copies of a value may stay after the job, if it is a resident.
bool draft_has_room_for_copy(const Draft *draft, int value, double bytes);
bool draft_take_room_for_copy(Draft *draft, int value, double bytes);

bool draft_failed(const Draft *draft);
