#include "plan/compute.h"

#include <math.h>

#include "core/numbers.h"
#include "plan/cuts.h"
#include "plan/merge.h"
#include "plan/results.h"

// The link buffers a few megabytes in each direction, so a wave of this size travels wholly beside the
// kernels.
static const double wave_bytes = 2 << 20;
enum {
    MOST_WAVES = 64
};

// Each wave reads again the operands that are not cut; that may add this share to the kernels' time.
static const double wave_overhead = 0.04;

// Of what could overlap, about this much does: moving bytes takes processor time too.
static const double hidden_share = 0.5;

typedef struct {
    int label;
    int64_t count;
    bool uploads[OP_MAX_NAMED_INPUTS]; // by input: it arrives wave by wave
    bool downloads[OP_MAX_OUTPUTS];
    double bytes; // of those, for the first shard
} Waves;

// Whether a range of the label is one run of the operand, in every shard.
static bool is_outermost(const Port *port, int label, const NeedList *shards) {
    int axis = port_axis_of(port, label);
    for (int i = 0; axis >= 0 && i < shards->count; i++) {
        Box box = port_box(port, &shards->items[i].box);
        for (int outer = 0; outer < axis; outer++) {
            if (box.shape.dims[outer] > 1)
                return false;
        }
        if (box_count(&box) == 0)
            return false;
    }
    return axis >= 0 && port->axes[axis].offset == 0;
}

// An argument of the job that only this node reads, and of which no two shards need the same elements.
static bool can_arrive_in_waves(const Draft *draft, const Port *port, int label, const NeedList *shards) {
    if (!port_is_present(port) || !draft_is_stored(draft, port->value) ||
        draft_value(draft, port->value)->resident >= 0 || draft->values[port->value].uses > 1 ||
        !is_outermost(port, label, shards))
        return false;
    int64_t elements = 0;
    for (int i = 0; i < shards->count; i++) {
        Box box = port_box(port, &shards->items[i].box);
        elements = add_saturating(elements, box_count(&box));
    }
    return elements == shape_count(&port->type.shape);
}

static double port_share_bytes(const Port *port, const Need *shard) {
    Box box = port_box(port, &shard->box);
    return (double)box_count(&box) * (double)dtype_size(port->type.dtype);
}

static int64_t affordable_waves(const Draft *draft, const Node *node, const Need *shard, int label) {
    const WorkerProfile *worker = &draft->cluster->workers[shard->worker];
    Box nothing = shard->box;
    nothing.shape.dims[label] = 0;
    double seconds = work_seconds(worker, node, node_cost(node, &shard->box));
    double again = worker->launch_seconds + 2 * node_operand_bytes(node, &nothing) / worker->bytes_per_second;
    return (int64_t)fmin(1 + wave_overhead * seconds / again, MOST_WAVES);
}

static Waves choose_waves(const Draft *draft, const Node *node, const NeedList *shards) {
    const Need *first = &shards->items[0];
    Waves waves = {.count = 1};
    while (waves.label < node->space.rank && first->box.shape.dims[waves.label] == 1)
        waves.label++;
    if (waves.label == node->space.rank || node->labels[waves.label].kind != LABEL_FREE ||
        node->labels[waves.label].least > 1 ||
        (shards->count > 1 && box_equal(&first->box, &shards->items[1].box)))
        return waves;
    for (int i = 0; i < node->output_count; i++) {
        if (!is_outermost(&node->outputs[i], waves.label, shards))
            return (Waves){.count = 1};
        waves.downloads[i] = draft->values[node->outputs[i].value].is_downloaded;
        waves.bytes += waves.downloads[i] ? port_share_bytes(&node->outputs[i], first) : 0;
    }
    for (int i = 0; i < node->input_count && i < OP_MAX_NAMED_INPUTS; i++) {
        waves.uploads[i] = can_arrive_in_waves(draft, &node->inputs[i], waves.label, shards);
        waves.bytes += waves.uploads[i] ? port_share_bytes(&node->inputs[i], first) : 0;
    }
    if (waves.bytes >= 2 * wave_bytes)
        waves.count =
            min_i64((int64_t)(waves.bytes / wave_bytes), affordable_waves(draft, node, first, waves.label));
    return waves;
}

static void run_wave(Draft *draft, const Waves *waves, const Task *wave, int worker) {
    const Node *node = wave->node;
    for (int i = 0; i < OP_MAX_NAMED_INPUTS; i++) {
        Box box = port_box(&node->inputs[i], &wave->box);
        if (waves->uploads[i] && box_count(&box) > 0)
            draft_ship(draft, STEP_RECEIVE, &(Location){worker, wave->inputs[i]}, node->inputs[i].value,
                       &box);
    }
    task_lower(draft, wave, worker);
    for (int i = 0; i < node->output_count; i++) {
        Box box = port_box(&node->outputs[i], &wave->box);
        if (waves->downloads[i])
            draft_ship(draft, STEP_SEND, &(Location){worker, wave->outputs[i]},
                       results_claim_download(draft, node->outputs[i].value), &box);
    }
}

static void run_shard_in_waves(Draft *draft, const Waves *waves, Task *task, int worker) {
    const Node *node = task->node;
    for (int i = 0; i < OP_MAX_NAMED_INPUTS; i++) {
        Box box = port_box(&node->inputs[i], &task->box);
        Emitter *emitter = draft_emitter(draft, worker);
        if (waves->uploads[i]) {
            Operand operand = emitter->temporary(emitter, node->inputs[i].type.dtype, &box.shape);
            task_set_input(task, i, &operand);
        }
    }
    task_add_outputs(draft, task, worker);
    int64_t length = task->box.shape.dims[waves->label];
    int64_t stop = box_stop(&task->box, waves->label);
    int64_t granule = label_granule(draft, node, waves->label, length, (int)waves->count);
    int64_t step = round_up(divide_up(length, waves->count), granule);
    for (int64_t start = task->box.start[waves->label]; start < stop; start += step) {
        Box box = task->box;
        box_set_range(&box, waves->label, start, min_i64(start + step, stop));
        Task wave;
        if (task_narrow(draft, task, &box, &wave))
            run_wave(draft, waves, &wave, worker);
    }
}

static void compute_in_waves(Draft *draft, const Node *node, const NeedList *shards, const Waves *waves) {
    Task *tasks = tasks_create(draft, node, shards, PHASE_WHOLE);
    if (!tasks)
        return;
    for (int input = 0; input < node->input_count; input++) {
        if (input >= OP_MAX_NAMED_INPUTS || !waves->uploads[input])
            tasks_fetch(draft, tasks, shards, PHASE_WHOLE, input);
    }
    for (int i = 0; i < shards->count && !draft_failed(draft); i++)
        run_shard_in_waves(draft, waves, &tasks[i], shards->items[i].worker);
}

void compute_node(Draft *draft, const Node *node, const NeedList *shards, const Estimate *estimate) {
    bool is_partial = shards_are_partial(node, shards);
    Waves waves = is_partial ? (Waves){.count = 1} : choose_waves(draft, node, shards);
    if (waves.count > 1) {
        compute_in_waves(draft, node, shards, &waves);
        // A worker copies from and to shared memory itself, so none of that is hidden.
        double on_link = draft->cluster->shared_bytes_per_second > 0
                             ? 0
                             : shipping_seconds(draft, waves.bytes * shards->count, waves.bytes);
        draft->plan->seconds -=
            hidden_share * fmin(on_link, estimate->compute_seconds) * (1 - 1 / (double)waves.count);
        return;
    }
    const Task *tasks = tasks_prepare(draft, node, shards, is_partial ? PHASE_PARTIAL : PHASE_WHOLE);
    for (int i = 0; tasks && i < shards->count; i++)
        task_lower(draft, &tasks[i], shards->items[i].worker);
    if (tasks && is_partial)
        merge_across_workers(draft, node, shards, tasks);
}
