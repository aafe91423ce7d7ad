// Who the workers are. The ranks of one launch form a team, which shares one communicator and lives and dies
// together. Each change starts a new epoch.
#pragma once

#include "coordinator/listener.h"
#include "core/table.h"
#include "plan/plan.h"
#include "proto/worker.pb-c.h"

typedef struct Team Team;
typedef struct Execution Execution;

typedef struct {
    uint64_t key;
    Team *team;
    Peer peer; // its executor's socket
    Arena arena;
    const Plait__Join *about;
    WorkerProfile profile;
    double last_heard;
    int64_t device_free;
    int64_t held_bytes; // in pieces of residents
    bool has_measured;
    uint64_t next_buffer;
    uint64_t programs[PROGRAM_TABLE_SIZE]; // the serial of the plan whose program it has at each index
    Execution *execution;                  // the job that it is running, or NULL
    bool is_reserved;                      // by a job that waits for it, during one pass of the scheduler
} Member;

struct Team {
    Team *next;
    uint64_t world;
    uint64_t epoch; // in which it became ready for jobs; 0 until then
    int size;
    int joined;
    Member **members;        // by rank
    WorkerProfile *profiles; // by rank, for `team_cluster`
    const char *transport;
    int measured; // members that have reported their links
    LinkProfile between_workers;
    LinkProfile to_coordinator;
};

// Zeroed at first.
typedef struct {
    Table members; // by key
    Team *teams;
    uint64_t epoch;
} Membership;

// Whether the route is a worker's, and then its key and whether it is that of the control socket.
bool route_is_worker(const Route *route, uint64_t *key, bool *is_control);

// Forms the team once it is whole.
MUST_CHECK bool membership_join(Membership *membership, uint64_t key, const Peer *peer,
                                const Plait__Join *join, Error *error);
// Handles the probes and the report with which a member measures its links. The last report makes the team
// ready.
MUST_CHECK bool membership_follow_measuring(Membership *membership, Member *member,
                                            const Plait__FromWorker *message, Error *error);

Member *membership_find(const Membership *membership, uint64_t key);
// Those that came through that listener, or for NULL through any.
int membership_ready_workers(const Membership *membership, const Listener *listener);

// Tells the members to stop, and frees the team. A reason without a code is an orderly end.
void membership_dissolve(Membership *membership, Team *team, const Error *reason);

// The team as the planner sees it now; valid until the next call.
ClusterProfile team_cluster(Team *team);

bool team_is_idle(const Team *team);

int64_t member_memory_left(const Member *member);

// Whether they have the same kind of device and as many threads, and so are taken to be equally fast.
bool members_are_alike(const Member *a, const Member *b);

// These set the version. A worker that cannot be reached is left to be noticed by its closed connection.
void worker_send(const Peer *peer, Plait__ToWorker *message, zmq_msg_t *payload);
void worker_send_to_control(const Peer *peer, Plait__ToWorker *message);
void worker_send_stop(const Peer *peer, const Error *reason);

void member_free_buffer(const Member *member, uint64_t buffer);
