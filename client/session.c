#include "client/session.h"

#include <math.h>
#include <stdlib.h>

#include "client/call.h"
#include "core/clock.h"
#include "core/table.h"

enum {
    // Jobs that are under way at once; a further submission waits. Each may hold INLINE_BYTES in the queue.
    CALL_LIMIT = 256,
    LATE_REPLY_LIMIT = 32,
};

struct Session {
    Connection connection;
    Table calls; // by id: those that have not ended
    uint64_t last_id;
    void (*notice_result)(void *context, const Plait__Result *result);
    void *context;
};

Session *session_open(const SessionOptions *options, Error *error) {
    Session *session = calloc(1, sizeof *session);
    if (session ? connection_open(&session->connection, options, error) : FAIL_NO_MEMORY(error)) {
        session->notice_result = options->notice_result;
        session->context = options->context;
        return session;
    }
    session_close(session);
    return NULL;
}

const char *session_address(const Session *session) {
    return session->connection.address;
}

static void send_cancel(Session *session, uint64_t id) {
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_CANCEL;
    request.cancel = id;
    connection_send(&session->connection, PING_ID, &request, NULL);
}

// Later replies to the call are dropped.
static void detach(Call *call) {
    if (call->session)
        table_remove(&call->session->calls, &call->id, sizeof call->id);
    call->session = NULL;
    call->state = CALL_ENDED;
}

// Ends a call from this side.
static void abort_call(Call *call, const Error *reason) {
    send_cancel(call->session, call->id);
    call->failure = *reason;
    detach(call);
}

static void fail_all_calls(Session *session, const Error *reason) {
    size_t cursor = 0;
    for (Call *call; (call = table_next(&session->calls, &cursor));) {
        call->failure = *reason;
        call->session = NULL;
        call->state = CALL_ENDED;
    }
    table_release(&session->calls);
    session->calls = (Table){0};
}

void session_close(Session *session) {
    if (!session)
        return;
    fail_all_calls(session, &(Error){ERROR_CANCELLED, "the connection was closed before the job had ended"});
    connection_close(&session->connection);
    free(session);
}

// Has the coordinator drop what a job made for a call that is gone.
static void discard_result(Session *session, uint64_t id, const Plait__Result *result) {
    if (result->streamed)
        send_cancel(session, id);
    for (size_t i = 0; i < result->n_outputs; i++) {
        if (result->outputs[i]->id != 0 && !*result->outputs[i]->name)
            session_release_resident(session, result->outputs[i]->id);
    }
}

// False if there is no reply.
static bool handle_reply(Session *session) {
    Parcel parcel;
    Plait__Reply *reply = connection_receive(&session->connection, &parcel);
    if (!reply)
        return false;
    Call *call = table_get(&session->calls, &reply->id, sizeof reply->id);
    bool is_result = reply->body_case == PLAIT__REPLY__BODY_RESULT;
    if (is_result && session->notice_result)
        session->notice_result(session->context, reply->result);
    Error fault;
    if (call && !call_take_reply(call, &session->connection, reply, &parcel, &fault))
        abort_call(call, &fault);
    else if (call && call->state == CALL_ENDED)
        detach(call);
    else if (!call && is_result)
        discard_result(session, reply->id, reply->result);
    parcel_release(&parcel);
    return true;
}

// Waits up to that long for a reply, and handles it. False if interrupted.
static bool advance(Session *session, double seconds, bool *had_reply, Error *error) {
    Connection *connection = &session->connection;
    if (connection->failure.code == ERROR_NONE && !connection_wait(connection, seconds, error))
        return false;
    *had_reply = handle_reply(session);
    if (connection->failure.code != ERROR_NONE)
        fail_all_calls(session, &connection->failure);
    return true;
}

// Waits until the call has reached a state. Replies that are already there are handled even past the
// deadline, so that a caller who only polls makes headway.
static bool await_state(Call *call, CallState state, double seconds, Error *error) {
    double deadline = seconds < 0 ? INFINITY : clock_seconds() + seconds;
    for (int late_replies = 0; call->state < state;) {
        double left = deadline - clock_seconds();
        bool had_reply = false;
        if (!advance(call->session, left, &had_reply, error))
            return false;
        if (call->state < state && !(left > 0) && (!had_reply || ++late_replies == LATE_REPLY_LIMIT))
            return FAIL(error, ERROR_TIMEOUT, "the job has not ended after %s", seconds_text(seconds).chars);
    }
    return true;
}

static Call *create_call(Session *session, Plait__Reply__BodyCase expected, Error *error) {
    for (bool had_reply = false; session->calls.count >= CALL_LIMIT;) {
        if (!advance(session, INFINITY, &had_reply, error))
            return NULL;
    }
    if (session->connection.failure.code != ERROR_NONE) {
        *error = session->connection.failure;
        return NULL;
    }
    Call *call = malloc(sizeof *call);
    if (call)
        *call = (Call){++session->last_id, session, CALL_WAITING, .expected = expected};
    if (call && table_put(&session->calls, &call->id, sizeof call->id, call))
        return call;
    free(call);
    error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
    return NULL;
}

Call *session_submit(Session *session, const Submission *submission, Error *error) {
    Call *call = create_call(session, PLAIT__REPLY__BODY_RESULT, error);
    if (call && call_start(call, &session->connection, submission, error) &&
        await_state(call, CALL_WAITING, -1, error))
        return call;
    call_destroy(call);
    return NULL;
}

bool call_wait(Call *call, double seconds, Error *error) {
    if (!await_state(call, CALL_ENDED, seconds, error))
        return false;
    if (call->failure.code == ERROR_NONE)
        return true;
    *error = call->failure;
    return false;
}

void call_cancel(Call *call) {
    if (call->state == CALL_RECEIVING)
        abort_call(call, &(Error){ERROR_CANCELLED, CANCELLED_TOO_LATE});
    else if (call->state != CALL_ENDED && !call->was_cancelled)
        send_cancel(call->session, call->id);
    call->was_cancelled = true;
}

void call_destroy(Call *call) {
    if (!call)
        return;
    // The coordinator would wait for the rest of a stream for ever.
    if (call->session && (call->state == CALL_SENDING || call->state == CALL_RECEIVING))
        send_cancel(call->session, call->id);
    detach(call);
    call_free(call);
}

// Sends a request, and returns its answer, copied into the arena.
static const Plait__Reply *ask(Session *session, Plait__Request *request, Plait__Reply__BodyCase expected,
                               Arena *arena, Error *error) {
    Call *call = create_call(session, expected, error);
    if (!call)
        return NULL;
    connection_send(&session->connection, call->id, request, NULL);
    const Plait__Reply *reply = NULL;
    if (call_wait(call, -1, error)) {
        reply = wire_copy(arena, &call->reply->base);
        if (!reply)
            error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    call_destroy(call);
    return reply;
}

bool session_prepare(Session *session, const Plait__Job *job, uint64_t *function, Error *error) {
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_PREPARE;
    request.prepare = (Plait__Job *)job;
    Arena arena = {0};
    const Plait__Reply *reply = ask(session, &request, PLAIT__REPLY__BODY_FUNCTION, &arena, error);
    *function = reply ? reply->function : 0;
    arena_release(&arena);
    return reply != NULL;
}

bool session_delete(Session *session, const char *name, Error *error) {
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_DELETE;
    request.delete_ = (char *)name;
    Arena arena = {0};
    bool is_deleted = ask(session, &request, PLAIT__REPLY__BODY_DONE, &arena, error) != NULL;
    arena_release(&arena);
    return is_deleted;
}

const Plait__Status *session_status(Session *session, Arena *arena, Error *error) {
    Plait__Empty empty = PLAIT__EMPTY__INIT;
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_STATUS;
    request.status = &empty;
    const Plait__Reply *reply = ask(session, &request, PLAIT__REPLY__BODY_STATUS, arena, error);
    return reply ? reply->status : NULL;
}

const Plait__Listing *session_list(Session *session, const char *name, Arena *arena, Error *error) {
    Plait__List list = PLAIT__LIST__INIT;
    if (name)
        list.name = (char *)name;
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_LIST;
    request.list = &list;
    const Plait__Reply *reply = ask(session, &request, PLAIT__REPLY__BODY_LISTING, arena, error);
    return reply ? reply->listing : NULL;
}

static void send_release(Session *session, Plait__Release *release) {
    Plait__Request request = PLAIT__REQUEST__INIT;
    request.body_case = PLAIT__REQUEST__BODY_RELEASE;
    request.release = release;
    // It waits its turn among the jobs, so it needs an id of its own.
    connection_send(&session->connection, ++session->last_id, &request, NULL);
}

void session_release_resident(Session *session, uint64_t resident) {
    Plait__Release release = PLAIT__RELEASE__INIT;
    release.n_residents = 1;
    release.residents = &resident;
    send_release(session, &release);
}

void session_release_function(Session *session, uint64_t function) {
    Plait__Release release = PLAIT__RELEASE__INIT;
    release.n_functions = 1;
    release.functions = &function;
    send_release(session, &release);
}
