// A worker's life: opens its device, joins, and serves the coordinator's orders.
#include "worker/worker.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/devices.h"
#include "collectives/nccl_driver.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/module.h"
#include "core/numbers.h"
#include "worker/executor.h"
#include "worker/measure.h"
#include "worker/measure_links.h"

static const double idle_check_seconds = 1;
static const double idle_buffer_seconds = 30;

typedef struct {
    const WorkerOptions *options;
    const World *world;
    Backend *backend;
    const NcclDriver *nccl; // NULL if this worker cannot use NCCL
    Control control;
    Executor executor;
} Worker;

// A launcher that bound this rank to some cores has divided the host already.
static int default_threads(const World *world) {
    int cores = host_cores();
    bool is_bound = getenv("OMPI_MCA_orte_bound_at_launch") && cores < sysconf(_SC_NPROCESSORS_ONLN);
    if (is_bound && cores == 1 && world->local_size < sysconf(_SC_NPROCESSORS_ONLN) && world->local_rank == 0)
        log_line(LOG_WARNING,
                 "the launcher bound this rank to one core; give mpirun --bind-to none to use more");
    return is_bound && cores == 1 ? 1 : (int)max_i64(cores / world->local_size, 1);
}

static int64_t memory_budget(const Worker *worker, const MemoryFigures *memory) {
    if (worker->options->memory > 0)
        return memory->total > 0 ? min_i64(worker->options->memory, memory->total) : worker->options->memory;
    if (memory->total == 0)
        return TENSOR_MAX_BYTES;
    // The ranks of a host share its memory, but seldom a GPU's.
    int sharers = worker->backend->capabilities.memory == MEMORY_HOST ? worker->world->local_size : 1;
    return memory->free / sharers / 10 * 9;
}

static void find_nccl(Worker *worker, NcclId *id) {
    if (worker->backend->capabilities.memory != MEMORY_CUDA || worker->world->size == 1)
        return;
    Error error;
    worker->nccl = module_symbol("nccl", "plait_nccl_driver", &error);
    if (worker->nccl && worker->world->rank == 0 && !worker->nccl->make_id(id, &error))
        worker->nccl = NULL;
    if (!worker->nccl)
        log_line(LOG_WARNING, "exchanges will go through the host, not NCCL: %s", error.message);
}

static bool send_join(Worker *worker, const MemoryFigures *memory, Error *error) {
    const Capabilities *capabilities = &worker->backend->capabilities;
    Speeds speeds;
    if (!measure_speeds(worker->backend, worker->executor.pool.budget, &speeds, error))
        return false;
    NcclId id;
    find_nccl(worker, &id);
    char host[256] = "";
    gethostname(host, sizeof host - 1);

    Plait__Join join = PLAIT__JOIN__INIT;
    if (worker->options->token)
        join.token = (ProtobufCBinaryData){WORKER_TOKEN_BYTES, (uint8_t *)worker->options->token};
    join.world = worker->world->id;
    join.rank = (uint32_t)worker->world->rank;
    join.size = (uint32_t)worker->world->size;
    join.host = host;
    join.pid = getpid();
    join.backend = (char *)capabilities->backend;
    join.device = (char *)capabilities->name;
    if (worker->nccl)
        join.gpu = (char *)capabilities->identity;
    if (worker->nccl && join.rank == 0)
        join.nccl_id = (ProtobufCBinaryData){sizeof id.bytes, id.bytes};
    join.threads = (uint32_t)capabilities->threads;
    join.memory_budget = (uint64_t)worker->executor.pool.budget;
    join.memory_total = worker->options->memory > 0 ? join.memory_budget : (uint64_t)memory->total;
    join.memory_free = (uint64_t)memory->free;
    join.operations_per_second = speeds.operations_per_second;
    join.n_operations_per_second = DTYPE_COUNT;
    join.bytes_per_second = speeds.bytes_per_second;
    join.launch_seconds = speeds.launch_seconds;
    // The measurement is over before a quota's period is, so it never feels one.
    join.cpu_share =
        capabilities->memory == MEMORY_HOST ? fmin(host_cpu_quota() / capabilities->threads, 1) : 1;
    join.speed = worker->options->speed;
    Plait__FromWorker message = PLAIT__FROM_WORKER__INIT;
    message.body_case = PLAIT__FROM_WORKER__BODY_JOIN;
    message.join = &join;
    return link_send(&worker->executor.link, &message, NULL, error);
}

static Collectives *open_collectives(Worker *worker, const Plait__Form *form, Error *error) {
    const World *world = worker->world;
    NcclId id;
    if (worker->nccl && form->nccl_id.len == sizeof id.bytes) {
        memcpy(id.bytes, form->nccl_id.data, sizeof id.bytes);
        return worker->nccl->create(worker->backend, &id, world->rank, world->size, &worker->control.stopping,
                                    error);
    }
    Collectives *mpi = world_collectives_create(world, error);
    if (!mpi || worker->backend->capabilities.memory == MEMORY_HOST)
        return mpi;
    return collectives_staged_take(mpi, worker->backend, error);
}

static bool join_team(Worker *worker, const Plait__Form *form, Error *error) {
    if (worker->world->size > 1 && !worker->executor.collectives) {
        Collectives *collectives = open_collectives(worker, form, error);
        if (!collectives || !executor_join_take(&worker->executor, collectives, error))
            return false;
    }
    return measure_links(&worker->executor, max_i64(form->probe_bytes, 1), error);
}

static bool obey(Worker *worker, const Plait__ToWorker *message, Error *error) {
    Executor *executor = &worker->executor;
    if (message->body_case == PLAIT__TO_WORKER__BODY_EXECUTE)
        return executor_run(executor, message->execute, error);
    if (message->body_case == PLAIT__TO_WORKER__BODY_FREE)
        executor_free_buffers(executor, message->free);
    if (message->body_case == PLAIT__TO_WORKER__BODY_FORM)
        return join_team(worker, message->form, error);
    return true; // chunks and cancellations of a job that has ended
}

// Idle buffers are free for the next job, so they count as free.
static void publish_memory(Worker *worker) {
    int64_t free = worker->backend->functions->memory(worker->backend).free;
    atomic_store(&worker->control.memory_free, free + worker->executor.pool.idle_bytes);
}

static bool serve(Worker *worker, Error *error) {
    double last_order = clock_seconds();
    for (;;) {
        Parcel parcel;
        const Plait__ToWorker *message = NULL;
        LinkState state = link_receive(&worker->executor.link, idle_check_seconds, &parcel, &message, error);
        if (state == LINK_ENDED)
            return error->code == ERROR_NONE;
        if (state == LINK_QUIET) {
            if (clock_seconds() - last_order < 2 * idle_check_seconds)
                host_return_freed_memory();
            if (clock_seconds() - last_order > idle_buffer_seconds)
                pool_trim(&worker->executor.pool, 0);
            publish_memory(worker);
            continue;
        }
        bool goes_on = obey(worker, message, error);
        parcel_release(&parcel);
        bool was_stopped =
            atomic_load(&worker->control.stopping) && worker->control.reason.code == ERROR_NONE;
        if (!goes_on && (was_stopped || error->code == ERROR_NONE))
            error_set(error, ERROR_CANCELLED, "stopped in the middle of a job");
        if (!goes_on)
            return false;
        last_order = clock_seconds();
    }
}

static bool connect_and_serve(Worker *worker, void *context, Error *error) {
    MemoryFigures memory = worker->backend->functions->memory(worker->backend);
    worker->executor.pool = (Pool){worker->backend, memory_budget(worker, &memory)};
    worker->control = (Control){.address = worker->options->address,
                                .patience = worker->options->patience,
                                .memory_free = memory.free};
    uint64_t key = worker->world->id + (uint64_t)worker->world->rank;
    if (!control_start(&worker->control, context, key, error))
        return false;
    void *socket = worker_socket(context, 'x', key, error);
    worker->executor.link = (Link){socket, &worker->control};
    bool ended_well = socket && worker_socket_connect(socket, worker->options->address, error) &&
                      send_join(worker, &memory, error) && serve(worker, error);
    control_finish(&worker->control);
    wire_close(socket, NULL);
    executor_release(&worker->executor);
    return ended_well;
}

bool worker_run(const WorkerOptions *options, const World *world, Error *error) {
    *error = (Error){0};
    int threads = options->threads > 0 ? options->threads : default_threads(world);
    Backend *backend = device_open(options->device, world->local_rank, threads, error);
    if (!backend)
        return false;
    Worker *worker = calloc(1, sizeof *worker);
    void *context = zmq_ctx_new();
    bool ended_well = false;
    if (worker && context) {
        worker->options = options;
        worker->world = world;
        worker->backend = backend;
        ended_well = connect_and_serve(worker, context, error);
    } else {
        error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    if (context)
        zmq_ctx_term(context);
    free(worker);
    backend_close(backend);
    return ended_well;
}
