// A client as the coordinator sees it: its connection, its prepared functions, and its jobs in the order
// sent.
#pragma once

#include "coordinator/function.h"

typedef struct Client Client;
typedef struct Job Job;

typedef enum {
    JOB_UPLOADING,
    JOB_WAITING,
    JOB_RUNNING,
    JOB_DELIVERING, // it has ended and left the queue, and its outputs are being fetched
} JobState;

// How far a run of tensors has been streamed.
typedef struct {
    int tensor;
    int64_t offset;
} StreamPosition;

// A Run; or a deletion, which waits its turn like one and has no function.
struct Job {
    uint64_t request;
    Client *client;
    Job *previous;
    Job *next;
    JobState state;
    Arena arena;

    Function *function;
    bool explain;
    ClusterProfile described; // to explain it for, if that has workers
    Contents *arguments;      // by input
    Resident **residents;     // by input, while it is being started or is running
    Contents **sources;       // by input, likewise
    StreamPosition stream;    // through the arguments, then through the outputs
    double workerless_since;  // or 0
    bool was_planned;
    Execution *execution;
    Contents *outputs; // while it is delivering

    const Plait__Request *deletion; // a Delete or a Release, in the arena
};

struct Client {
    Peer peer;
    uint64_t id;
    bool is_gone; // it is freed when its running jobs have ended
    Table jobs;   // by request
    Table functions;
    uint64_t last_function;
    Job *first;
    Job *last;

    // The scheduler's ring of clients that have jobs.
    Client *next_in_turn;
    bool is_in_turn;
};

MUST_CHECK Client *client_create(const Peer *peer, uint64_t id);

// It has no jobs left.
void client_destroy(Client *client);

// These set the version and the id.
void client_reply(Client *client, uint64_t request, Plait__Reply *reply, zmq_msg_t *payload);
void client_reply_error(Client *client, uint64_t request, const Error *error);
void client_reply_done(Client *client, uint64_t request);

// Adds a job to the end of the queue.
MUST_CHECK Job *job_create(Client *client, uint64_t request, Error *error);
Job *job_find(const Client *client, uint64_t request);
void job_leave_queue(Job *job);

// It has no execution and no residents.
void job_destroy(Job *job);
