#include "coordinator/workers.h"

#include "coordinator/coordinator.h"
#include "core/clock.h"
#include "core/log.h"

static void lose(Scheduler *scheduler, const Member *member, const char *cause) {
    Error reason;
    error_set(&reason, ERROR_UNAVAILABLE, "worker %u (pid %lld on %s) was lost: %s", member->about->rank,
              (long long)member->about->pid, member->about->host, cause);
    log_line(LOG_WARNING, "%s", reason.message);
    scheduler_lose_team(scheduler, member->team, &reason);
}

// Takes as long wherever the bytes differ.
static bool has_token(const Plait__Join *join, const uint8_t *token) {
    if (join->token.len != COORDINATOR_TOKEN_BYTES)
        return false;
    unsigned difference = 0;
    for (int i = 0; i < COORDINATOR_TOKEN_BYTES; i++)
        difference |= (unsigned)(join->token.data[i] ^ token[i]);
    return difference == 0;
}

static void answer_heartbeat(Member *member, const Peer *peer, const Plait__FromWorker *message) {
    if (member && message->body_case == PLAIT__FROM_WORKER__BODY_HEARTBEAT)
        member->device_free = (int64_t)(message->heartbeat->memory_free & INT64_MAX);
    Plait__Empty empty = PLAIT__EMPTY__INIT;
    Plait__ToWorker answer = PLAIT__TO_WORKER__INIT;
    answer.body_case = PLAIT__TO_WORKER__BODY_HEARTBEAT;
    answer.heartbeat = &empty;
    worker_send(peer, &answer, NULL);
}

static bool admit(Scheduler *scheduler, uint64_t key, const Peer *peer, const Plait__FromWorker *message,
                  const uint8_t *token, Error *error) {
    if (message->body_case != PLAIT__FROM_WORKER__BODY_JOIN)
        return FAIL(error, ERROR_UNAVAILABLE, "the coordinator has given up on this worker's team");
    if (token && !has_token(message->join, token))
        return FAIL(error, ERROR_DENIED,
                    "this address is only for the ranks of the coordinator's own launch");
    if (!peer_is_connected(peer))
        return FAIL(error, ERROR_UNAVAILABLE, "the worker's connection has closed");
    return membership_join(scheduler->membership, key, peer, message->join, error);
}

static bool follow_member(Scheduler *scheduler, Member *member, const Plait__FromWorker *message,
                          Parcel *parcel, Error *error) {
    if (member->team->epoch == 0) {
        scheduler->has_news = true;
        return membership_follow_measuring(scheduler->membership, member, message, error);
    }
    Execution *execution = member->execution;
    if (!execution_handle(member, message, &parcel->payload, error))
        return false;
    scheduler->has_news |= member->execution == NULL;
    if (execution->running == 0)
        scheduler_finish(scheduler, execution->owner);
    return true;
}

void workers_handle(Scheduler *scheduler, const Peer *peer, Parcel *parcel, const uint8_t *token) {
    uint64_t key = 0;
    bool is_control = false;
    route_is_worker(&peer->route, &key, &is_control);
    Member *member = membership_find(scheduler->membership, key);
    if (member && member->peer.listener != peer->listener)
        member = NULL;
    if (member)
        member->last_heard = clock_seconds();
    Error error;
    const Plait__FromWorker *message = parcel_unpack(parcel, &plait__from_worker__descriptor, &error);
    bool is_well = error.code == ERROR_NONE;
    if (is_well && is_control)
        answer_heartbeat(member, peer, message);
    else if (is_well)
        is_well = member ? follow_member(scheduler, member, message, parcel, &error)
                         : admit(scheduler, key, peer, message, token, &error);
    if (!is_well && member)
        lose(scheduler, member, error.message);
    else if (!is_well)
        worker_send_stop(peer, &error);
}

void workers_handle_closed(Scheduler *scheduler, const Listener *listener, int connection) {
    size_t cursor = 0;
    for (const Member *member; (member = table_next(&scheduler->membership->members, &cursor));) {
        if (member->peer.listener == listener && member->peer.connection == connection) {
            lose(scheduler, member, "its connection closed");
            return;
        }
    }
}

void workers_check_silence(Scheduler *scheduler, double pause) {
    const Member *silent = NULL;
    size_t cursor = 0;
    for (Member *member; (member = table_next(&scheduler->membership->members, &cursor));) {
        member->last_heard += pause;
        if (clock_seconds() - member->last_heard > silence_limit_seconds - heartbeat_seconds)
            silent = member;
    }
    if (silent)
        lose(scheduler, silent, "it stopped answering");
}
