#include "plan/ring.h"

#include <math.h>

#include "core/numbers.h"
#include "plan/cuts.h"
#include "plan/exchange.h"
#include "plan/merge.h"

// What goes round and the partial results take more memory than a member's own pieces. So the ring runs in
// laps, each for a range of an outer label such as the heads, as far as a turn stays worth its exchange.
enum {
    MOST_LAPS = 8
};
static const double least_turn_seconds = 200e-6;

typedef struct {
    Draft *draft;
    const Node *node;
    int label; // the merged one
    int size;
    int per_member; // shards, and blocks
    const NeedList *shards;
    NeedList blocks;   // the parts of the merged label, where they start
    Task *own;         // by shard: the inputs that stay, and the outputs
    Task *visiting;    // by block: the inputs that go round, where they are now
    Accumulator *sums; // by shard
    bool *goes_round;  // by input
} Ring;

static Box meeting_box(const Ring *ring, int shard, int block) {
    Box box = ring->shards->items[shard].box;
    const Box *keys = &ring->blocks.items[block].box;
    box_set_range(&box, ring->label, keys->start[ring->label], box_stop(keys, ring->label));
    return box;
}

static bool has_work(const Ring *ring, int shard, int block) {
    Box box = meeting_box(ring, shard, block);
    return node_cost(ring->node, &box).operations > 0;
}

static bool is_empty(const Box *box) {
    for (int label = 0; label < box->shape.rank; label++) {
        if (box->shape.dims[label] == 0)
            return true;
    }
    return false;
}

static void count_meetings(Ring *ring) {
    for (int shard = 0; shard < ring->shards->count; shard++) {
        Accumulator *sum = &ring->sums[shard];
        *sum = (Accumulator){&ring->own[shard], ring->shards->items[shard].worker};
        for (int block = 0; block < ring->blocks.count; block++)
            sum->parts_left += has_work(ring, shard, block);
    }
}

// A shard without any work must still write its outputs, so it meets the first block that it can.
static void meet(Ring *ring, int shard, int block) {
    Accumulator *sum = &ring->sums[shard];
    Box box = meeting_box(ring, shard, block);
    bool is_idle = sum->parts_left == 0 && !sum->has_started;
    Task part;
    if (is_empty(&box) || !(is_idle || has_work(ring, shard, block)) ||
        !task_narrow(ring->draft, &ring->own[shard], &box, &part))
        return;
    sum->parts_left += is_idle;
    for (int input = 0; input < ring->node->input_count; input++) {
        if (ring->goes_round[input])
            task_set_input(&part, input, &ring->visiting[block].inputs[input]);
    }
    accumulate(ring->draft, sum, &part);
}

static int holder_of(const Ring *ring, int block, int turn) {
    return ring->draft->members[(block / ring->per_member + turn) % ring->size];
}

// Starts the blocks on their next hop, and returns where they will be.
static Task *pass_on(Ring *ring, Exchange *exchange, int turn) {
    Task *next = tasks_create(ring->draft, ring->node, &ring->blocks, PHASE_PARTIAL);
    for (int block = 0; next && block < ring->blocks.count; block++) {
        for (int input = 0; input < ring->node->input_count; input++) {
            if (!ring->goes_round[input])
                continue;
            Location source = {holder_of(ring, block, turn), ring->visiting[block].inputs[input]};
            Location target = {holder_of(ring, block, turn + 1)};
            Emitter *emitter = draft_emitter(ring->draft, target.worker);
            target.operand = emitter->temporary(emitter, source.operand.dtype, &source.operand.layout.shape);
            exchange_move(exchange, &target, &source);
            task_set_input(&next[block], input, &target.operand);
        }
    }
    return next;
}

// Returns the bytes that cross.
static int64_t go_round(Ring *ring) {
    int64_t bytes = 0;
    for (int turn = 0; turn < ring->size && !draft_failed(ring->draft); turn++) {
        Exchange exchange = {.draft = ring->draft, .collective = COLLECTIVE_RING};
        Task *next = turn + 1 < ring->size ? pass_on(ring, &exchange, turn) : NULL;
        exchange_begin(&exchange);
        for (int block = 0; block < ring->blocks.count; block++) {
            int member = (block / ring->per_member + turn) % ring->size;
            for (int i = 0; i < ring->per_member; i++)
                meet(ring, member * ring->per_member + i, block);
        }
        exchange_end(&exchange);
        bytes = add_saturating(bytes, exchange.bytes);
        ring->visiting = next;
    }
    return bytes;
}

static Task *narrow_all(Draft *draft, const Task *tasks, NeedList *shards, int label, int64_t start,
                        int64_t stop) {
    Task *parts = ARENA_NEW(&draft->scratch, Task, shards->count);
    shards->items = arena_copy(&draft->scratch, shards->items, (size_t)shards->count * sizeof(Need));
    for (int i = 0; parts && shards->items && i < shards->count; i++) {
        box_set_range(&shards->items[i].box, label, start, stop);
        if (!task_narrow(draft, &tasks[i], &shards->items[i].box, &parts[i]))
            return NULL;
    }
    return shards->items ? parts : NULL;
}

static int64_t run_lap(Ring ring, int label, int64_t start, int64_t stop) {
    NeedList shards = *ring.shards;
    ring.own = narrow_all(ring.draft, ring.own, &shards, label, start, stop);
    ring.visiting = narrow_all(ring.draft, ring.visiting, &ring.blocks, label, start, stop);
    ring.shards = &shards;
    if (!ring.own || !ring.visiting)
        return 0;
    count_meetings(&ring);
    return go_round(&ring);
}

static int64_t count_laps(const Ring *ring, int label) {
    const Node *node = ring->node;
    for (int input = 0; input < node->input_count; input++) {
        if (ring->goes_round[input] && port_axis_of(&node->inputs[input], label) < 0)
            return 1; // it would go round in each
    }
    if (ring->draft->is_frugal)
        return MOST_LAPS;
    Box whole = box_whole(&node->space);
    const WorkerProfile *worker = &ring->draft->cluster->workers[ring->draft->members[0]];
    double turn_seconds = work_seconds(worker, node, node_cost(node, &whole)) / ring->size / ring->size;
    return (int64_t)fmax(fmin(turn_seconds / least_turn_seconds, MOST_LAPS), 1);
}

// Along the outermost label that has a length, so that a lap's outputs are dense.
static int64_t run_laps(Ring *ring, const Choice *choice) {
    const Node *node = ring->node;
    int label = 0;
    while (label < choice->label && node->space.dims[label] == 1)
        label++;
    int64_t length = node->space.dims[label];
    if (label == choice->label || length == 0) {
        count_meetings(ring);
        return go_round(ring);
    }
    int64_t bytes = 0;
    int64_t step = round_up(divide_up(length, count_laps(ring, label)), node->labels[label].granule);
    for (int64_t start = 0; start < length; start += step)
        bytes = add_saturating(bytes, run_lap(*ring, label, start, min_i64(start + step, length)));
    return bytes;
}

void ring_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards) {
    Ring ring = {draft, node, choice->second_label, shards_width(draft, node), .shards = shards};
    ring.per_member = shards->count / ring.size;
    ring.blocks = shards_of_ring(draft, node, choice, ring.label);
    ring.own = tasks_create(draft, node, shards, PHASE_WHOLE);
    ring.visiting = tasks_create(draft, node, &ring.blocks, PHASE_WHOLE);
    ring.sums = ARENA_NEW(&draft->scratch, Accumulator, shards->count);
    ring.goes_round = ARENA_NEW(&draft->scratch, bool, node->input_count);
    if (draft_failed(draft))
        return;
    for (int input = 0; input < node->input_count; input++) {
        ring.goes_round[input] = ring_passes(&node->inputs[input], choice);
        if (ring.goes_round[input])
            tasks_fetch(draft, ring.visiting, &ring.blocks, PHASE_WHOLE, input);
        else
            tasks_fetch(draft, ring.own, shards, PHASE_WHOLE, input);
    }
    for (int shard = 0; shard < shards->count; shard++)
        task_add_outputs(draft, &ring.own[shard], shards->items[shard].worker);
    exchange_record(draft, COLLECTIVE_RING, run_laps(&ring, choice));
}
