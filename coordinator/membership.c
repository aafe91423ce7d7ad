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

// Typical figures, which the planner assumes; links are not measured.
static const LinkProfile shared_memory_link = {15e-6, 4e9};
static const LinkProfile network_link = {100e-6, 1e9};
static const LinkProfile nccl_link = {25e-6, 50e9};
static const LinkProfile coordinator_link = {60e-6, 1.5e9};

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
                    is_rate(join->launch_seconds);
    for (size_t dtype = 0; is_valid && dtype < DTYPE_COUNT; dtype++) {
        double rate = join->operations_per_second[dtype < join->n_operations_per_second ? dtype : DTYPE_F32];
        profile->operations_per_second[dtype] = rate;
        is_valid = is_rate(rate);
    }
    return is_valid;
}

bool members_are_alike(const Member *a, const Member *b) {
    return strcmp(a->about->backend, b->about->backend) == 0 &&
           strcmp(a->about->device, b->about->device) == 0 && a->about->threads == b->about->threads;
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

static void form_team(Membership *membership, Team *team) {
    const Plait__Join *first = team->members[0]->about;
    bool uses_nccl = first->nccl_id.len > 0 && each_has_own_gpu(team);
    team->epoch = ++membership->epoch;
    team->transport = uses_nccl ? "nccl" : "mpi";
    team->is_on_one_host = true;
    level_profiles(team);
    Plait__Form form = PLAIT__FORM__INIT;
    form.epoch = team->epoch;
    if (uses_nccl)
        form.nccl_id = first->nccl_id;
    Plait__ToWorker message = PLAIT__TO_WORKER__INIT;
    message.body_case = PLAIT__TO_WORKER__BODY_FORM;
    message.form = &form;
    for (int rank = 0; rank < team->size; rank++) {
        team->is_on_one_host &= strcmp(team->members[rank]->about->host, first->host) == 0;
        worker_send(&team->members[rank]->peer, &message, NULL);
    }
    log_line(LOG_DEBUG, "a team of %d is ready", team->size);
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
        form_team(membership, team);
    return true;
}

Member *membership_find(const Membership *membership, uint64_t key) {
    return table_get(&membership->members, &key, sizeof key);
}

int membership_ready_workers(const Membership *membership) {
    int count = 0;
    for (const Team *team = membership->teams; team; team = team->next)
        count += team->epoch ? team->size : 0;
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

int64_t member_memory_left(const Member *member) {
    return max_i64((int64_t)member->about->memory_budget - member->held_bytes, 0);
}

ClusterProfile team_cluster(Team *team) {
    for (int rank = 0; rank < team->size; rank++) {
        team->profiles[rank] = team->members[rank]->profile;
        team->profiles[rank].memory_free = member_memory_left(team->members[rank]);
    }
    LinkProfile between = team->is_on_one_host ? shared_memory_link : network_link;
    if (strcmp(team->transport, "nccl") == 0)
        between = nccl_link;
    return (ClusterProfile){team->profiles, team->size, between, coordinator_link};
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
