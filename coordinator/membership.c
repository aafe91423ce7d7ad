#include "coordinator/membership.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/numbers.h"

enum {
    ROLE_INDEX = sizeof WORKER_ROUTE_PREFIX - 1,
    TEAM_SIZE_LIMIT = 1 << 16
};

enum {
    LEAST_PROBE_BYTES = 256 << 10,
    PROBE_BYTES = 4 << 20,
    NCCL_PROBE_BYTES = 32 << 20
};

bool route_is_worker(const Route *route, uint64_t *key, bool *is_control) {
    if (route->size != ROLE_INDEX + 1 + sizeof *key ||
        memcmp(route->id, WORKER_ROUTE_PREFIX, ROLE_INDEX) != 0)
        return false;
    *is_control = route->id[ROLE_INDEX] == 'c';
    memcpy(key, route->id + ROLE_INDEX + 1, sizeof *key);
    return true;
}

void worker_send(const Peer *peer, Plait__ToWorker *message, zmq_msg_t *payload) {
    message->version = PROTOCOL_VERSION;
    peer_send(peer, &message->base, payload);
}

void worker_send_to_control(const Peer *peer, Plait__ToWorker *message) {
    Peer control = *peer;
    control.route.id[ROLE_INDEX] = 'c';
    worker_send(&control, message, NULL);
}

void worker_send_stop(const Peer *peer, const Error *reason) {
    Plait__Error error = wire_error(reason);
    Plait__ToWorker message = PLAIT__TO_WORKER__INIT;
    message.body_case = PLAIT__TO_WORKER__BODY_STOP;
    message.stop = &error;
    worker_send_to_control(peer, &message);
    if (peer->route.id[ROLE_INDEX] != 'c')
        worker_send(peer, &message, NULL);
}

static bool is_rate(double number) {
    return isfinite(number) && number > 0;
}

static bool read_profile(const Plait__Join *join, WorkerProfile *profile) {
    *profile =
        (WorkerProfile){.bytes_per_second = join->bytes_per_second, .launch_seconds = join->launch_seconds};
    bool is_valid = join->n_operations_per_second > DTYPE_F32 && is_rate(join->bytes_per_second) &&
                    is_rate(join->launch_seconds) && is_rate(join->cpu_share) &&
                    (join->speed == 0 || is_rate(join->speed));
    for (size_t dtype = 0; is_valid && dtype < DTYPE_COUNT; dtype++) {
        double rate = join->operations_per_second[dtype < join->n_operations_per_second ? dtype : DTYPE_F32];
        profile->operations_per_second[dtype] = rate;
        is_valid = is_rate(rate);
    }
    return is_valid;
}

bool members_are_alike(const Member *a, const Member *b) {
    return strcmp(a->about->backend, b->about->backend) == 0 &&
           strcmp(a->about->device, b->about->device) == 0 && a->about->threads == b->about->threads &&
           a->about->cpu_share == b->about->cpu_share && a->about->speed == b->about->speed;
}

// Like workers differ only by noise, which only ever slows one down; so each gets the best of their figures.
static void level_profiles(Team *team) {
    for (int rank = 0; rank < team->size; rank++) {
        WorkerProfile *own = &team->members[rank]->profile;
        for (int other = 0; other < team->size; other++) {
            const WorkerProfile *theirs = &team->members[other]->profile;
            if (!members_are_alike(team->members[rank], team->members[other]))
                continue;
            for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
                own->operations_per_second[dtype] =
                    fmax(own->operations_per_second[dtype], theirs->operations_per_second[dtype]);
            own->bytes_per_second = fmax(own->bytes_per_second, theirs->bytes_per_second);
            own->launch_seconds = fmin(own->launch_seconds, theirs->launch_seconds);
        }
    }
}

static bool each_has_own_gpu(const Team *team) {
    for (int rank = 0; rank < team->size; rank++) {
        const char *gpu = team->members[rank]->about->gpu;
        if (!*gpu)
            return false;
        for (int other = 0; other < rank; other++) {
            if (strcmp(gpu, team->members[other]->about->gpu) == 0)
                return false;
        }
    }
    return true;
}

static void scale_profile(WorkerProfile *profile, double factor) {
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        profile->operations_per_second[dtype] *= factor;
    profile->bytes_per_second *= factor;
}

static void apply_quotas_and_speeds(Team *team) {
    WorkerProfile fastest = {0};
    for (int rank = 0; rank < team->size; rank++) {
        WorkerProfile *profile = &team->members[rank]->profile;
        scale_profile(profile, team->members[rank]->about->cpu_share);
        if (profile->operations_per_second[DTYPE_F32] > fastest.operations_per_second[DTYPE_F32])
            fastest = *profile;
    }
    for (int rank = 0; rank < team->size; rank++) {
        Member *member = team->members[rank];
        if (member->about->speed > 0) {
            member->profile = fastest;
            scale_profile(&member->profile, member->about->speed);
        }
    }
}

static void form_team(Team *team) {
    const Plait__Join *first = team->members[0]->about;
    bool uses_nccl = first->nccl_id.len > 0 && each_has_own_gpu(team);
    team->transport = uses_nccl ? "nccl" : "mpi";
    level_profiles(team);
    apply_quotas_and_speeds(team);
    Plait__Form form = PLAIT__FORM__INIT;
    if (uses_nccl)
        form.nccl_id = first->nccl_id;
    int64_t probe_bytes = uses_nccl ? NCCL_PROBE_BYTES : PROBE_BYTES;
    for (int rank = 0; rank < team->size; rank++)
        probe_bytes = clamp_i64(member_memory_left(team->members[rank]) / 8, LEAST_PROBE_BYTES, probe_bytes);
    form.probe_bytes = (uint32_t)probe_bytes;
    Plait__ToWorker message = PLAIT__TO_WORKER__INIT;
    message.body_case = PLAIT__TO_WORKER__BODY_FORM;
    message.form = &form;
    for (int rank = 0; rank < team->size; rank++)
        worker_send(&team->members[rank]->peer, &message, NULL);
}

static void answer_probe(const Member *member, uint32_t chunks) {
    for (uint32_t sent = 0; sent == 0 || sent < chunks; sent++) {
        zmq_msg_t payload;
        if (zmq_msg_init_size(&payload, chunks ? CHUNK_BYTES : 0) != 0)
            zmq_msg_init(&payload);
        memset(zmq_msg_data(&payload), 0, zmq_msg_size(&payload));
        Plait__ToWorker message = PLAIT__TO_WORKER__INIT;
        message.body_case = PLAIT__TO_WORKER__BODY_CHUNK;
        worker_send(&member->peer, &message, &payload);
    }
}

// An exchange ends when its slowest link is done.
static bool take_slower(LinkProfile *link, const Plait__LinkSpeed *speed) {
    if (!speed)
        return true;
    link->seconds = fmax(link->seconds, speed->seconds);
    if (link->bytes_per_second == 0 || speed->bytes_per_second < link->bytes_per_second)
        link->bytes_per_second = speed->bytes_per_second;
    return is_rate(speed->seconds) && is_rate(speed->bytes_per_second);
}

bool membership_follow_measuring(Membership *membership, Member *member, const Plait__FromWorker *message,
                                 Error *error) {
    Team *team = member->team;
    if (message->body_case == PLAIT__FROM_WORKER__BODY_PROBE &&
        message->probe <= WORKER_WINDOW_BYTES / CHUNK_BYTES) {
        answer_probe(member, message->probe);
        return true;
    }
    if (message->body_case != PLAIT__FROM_WORKER__BODY_LINKS || team->joined < team->size ||
        member->has_measured || !take_slower(&team->between_workers, message->links->between_workers) ||
        !take_slower(&team->to_coordinator, message->links->to_coordinator))
        return FAIL(error, ERROR_INVALID, "it sent a message that makes no sense while its team forms");
    member->has_measured = true;
    if (++team->measured < team->size)
        return true;
    if (team->size == 1)
        team->between_workers = team->to_coordinator;
    if (team->between_workers.bytes_per_second == 0 || team->to_coordinator.bytes_per_second == 0)
        return FAIL(error, ERROR_INVALID, "its team did not measure its links");
    team->epoch = ++membership->epoch;
    log_line(LOG_DEBUG, "a team of %d is ready", team->size);
    return true;
}

static void team_destroy(Team *team) {
    if (!team)
        return;
    free(team->members);
    free(team->profiles);
    free(team);
}

static Team *find_or_add_team(Membership *membership, const Plait__Join *join) {
    Team **link = &membership->teams;
    while (*link && (*link)->world != join->world)
        link = &(*link)->next;
    if (*link)
        return *link;
    Team *team = calloc(1, sizeof *team);
    if (team)
        *team = (Team){.world = join->world,
                       .size = (int)join->size,
                       .members = calloc(join->size, sizeof(Member *)),
                       .profiles = calloc(join->size, sizeof(WorkerProfile))};
    if (team && team->members && team->profiles)
        return *link = team;
    team_destroy(team);
    return NULL;
}

static void member_destroy(Member *member) {
    if (member)
        arena_release(&member->arena);
    free(member);
}

static Member *member_create(uint64_t key, const Peer *peer, const Plait__Join *join) {
    Member *member = malloc(sizeof *member);
    if (!member)
        return NULL;
    *member = (Member){key, .peer = *peer, .last_heard = clock_seconds(),
                       .device_free = (int64_t)join->memory_free, .next_buffer = 1};
    Plait__Join *about = wire_copy(&member->arena, &join->base);
    if (!about) {
        member_destroy(member);
        return NULL;
    }
    text_repair(about->host);
    text_repair(about->backend);
    text_repair(about->device);
    member->about = about;
    return member;
}

bool membership_join(Membership *membership, uint64_t key, const Peer *peer, const Plait__Join *join,
                     Error *error) {
    WorkerProfile profile;
    if (join->size > TEAM_SIZE_LIMIT || join->rank >= join->size || join->memory_budget > INT64_MAX ||
        !read_profile(join, &profile))
        return FAIL(error, ERROR_INVALID, "the worker's rank, team size, memory or speeds make no sense");
    Team *team = find_or_add_team(membership, join);
    if (team &&
        (team->size != (int)join->size || team->members[join->rank] || membership_find(membership, key)))
        return FAIL(error, ERROR_INVALID, "rank %u of that launch has joined already", join->rank);
    Member *member = team ? member_create(key, peer, join) : NULL;
    if (!member || !table_put(&membership->members, &member->key, sizeof key, member)) {
        member_destroy(member);
        return FAIL_NO_MEMORY(error);
    }
    member->team = team;
    member->profile = profile;
    team->members[join->rank] = member;
    if (++team->joined == team->size)
        form_team(team);
    return true;
}

Member *membership_find(const Membership *membership, uint64_t key) {
    return table_get(&membership->members, &key, sizeof key);
}

int membership_ready_workers(const Membership *membership, const Listener *listener) {
    int count = 0;
    for (const Team *team = membership->teams; team; team = team->next)
        count += team->epoch && (!listener || team->members[0]->peer.listener == listener) ? team->size : 0;
    return count;
}

void membership_dissolve(Membership *membership, Team *team, const Error *reason) {
    for (int rank = 0; rank < team->size; rank++) {
        Member *member = team->members[rank];
        if (!member)
            continue;
        worker_send_stop(&member->peer, reason);
        table_remove(&membership->members, &member->key, sizeof member->key);
        member_destroy(member);
    }
    Team **link = &membership->teams;
    while (*link != team)
        link = &(*link)->next;
    *link = team->next;
    membership->epoch++;
    team_destroy(team);
}

bool team_is_idle(const Team *team) {
    for (int rank = 0; rank < team->size; rank++) {
        if (team->members[rank]->execution)
            return false;
    }
    return true;
}

int64_t member_memory_left(const Member *member) {
    return max_i64((int64_t)member->about->memory_budget - member->held_bytes, 0);
}

ClusterProfile team_cluster(Team *team) {
    for (int rank = 0; rank < team->size; rank++) {
        team->profiles[rank] = team->members[rank]->profile;
        team->profiles[rank].memory_free = member_memory_left(team->members[rank]);
    }
    return (ClusterProfile){team->profiles, team->size, team->between_workers, team->to_coordinator};
}

void member_free_buffer(const Member *member, uint64_t buffer) {
    Plait__Free order = PLAIT__FREE__INIT;
    order.buffers = &buffer;
    order.n_buffers = 1;
    Plait__ToWorker message = PLAIT__TO_WORKER__INIT;
    message.body_case = PLAIT__TO_WORKER__BODY_FREE;
    message.free = &order;
    worker_send(&member->peer, &message, NULL);
}
