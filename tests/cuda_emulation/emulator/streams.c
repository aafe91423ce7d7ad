#include "tests/cuda_emulation/emulator/streams.h"

#include <stdlib.h>

#include "core/clock.h"
#include "tests/cuda_emulation/emulator/devices.h"
#include "tests/cuda_emulation/emulator/memory.h"

enum {
    QUERIES_UNTIL_RUN = 3
};

typedef struct Entry {
    struct Entry *next;
    Work work;
    void *data;
} Entry;

// Never freed, so that a use after cudaStreamDestroy shows.
struct CUstream_st {
    cudaStream_t older;
    int gpu;
    bool is_destroyed;
    Entry *first;
    Entry *last;
    uint64_t queued; // entries so far
    uint64_t finished;
    int queries;
};

// The point in a stream at which it was last recorded.
struct CUevent_st {
    cudaStream_t stream;
    uint64_t position;
};

static cudaStream_t newest;

cudaError_t stream_check(cudaStream_t stream) {
    if (!stream || stream->is_destroyed)
        emulation_fault("work was given to %s stream", stream ? "a destroyed" : "the default");
    return stream->gpu == current_gpu() ? cudaSuccess : remember(cudaErrorInvalidResourceHandle);
}

void stream_queue_take(cudaStream_t stream, Work work, void *data) {
    Entry *entry = must_allocate(sizeof *entry);
    *entry = (Entry){.work = work, .data = data};
    *(stream->first ? &stream->last->next : &stream->first) = entry;
    stream->last = entry;
    stream->queued++;
}

// Runs a stream up to a position, or until its work has to wait for another process.
static bool advance(cudaStream_t stream, uint64_t position) {
    LOCKED;
    if (stream->finished >= position)
        return true;
    memory_expose(true);
    while (stream->finished < position && stream->first->work(stream->first->data)) {
        Entry *entry = stream->first;
        stream->first = entry->next;
        stream->finished++;
        free(entry->data);
        free(entry);
    }
    memory_expose(false);
    return stream->finished >= position;
}

static cudaError_t wait_for(cudaStream_t stream, uint64_t position) {
    while (stream && !advance(stream, position))
        clock_sleep(100e-6);
    memory_release_pools();
    return cudaSuccess;
}

static cudaError_t query(cudaStream_t stream, uint64_t position) {
    LOCKED;
    if (!stream || stream->finished >= position)
        return cudaSuccess;
    bool done = ++stream->queries % QUERIES_UNTIL_RUN == 0 && advance(stream, position);
    return done ? cudaSuccess : cudaErrorNotReady;
}

void streams_drain(void) {
    for (cudaStream_t stream = newest; stream; stream = stream->older)
        wait_for(stream, stream->queued);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    LOCKED;
    if (flags > cudaStreamNonBlocking)
        return remember(cudaErrorInvalidValue);
    *stream = must_allocate(sizeof **stream);
    **stream = (struct CUstream_st){.older = newest, .gpu = current_gpu()};
    newest = *stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    cudaError_t status = cudaStreamSynchronize(stream);
    stream->is_destroyed = true;
    return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    cudaError_t status = stream_check(stream);
    return status == cudaSuccess ? wait_for(stream, stream->queued) : status;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    cudaError_t status = stream_check(stream);
    return status == cudaSuccess ? query(stream, stream->queued) : status;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    if (flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming))
        return remember(cudaErrorInvalidValue);
    *event = must_allocate(sizeof **event);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    if (!event)
        return remember(cudaErrorInvalidResourceHandle);
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    LOCKED;
    cudaError_t status = stream_check(stream);
    if (status == cudaSuccess)
        *event = (struct CUevent_st){stream, stream->queued};
    return status;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return query(event->stream, event->position);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return wait_for(event->stream, event->position);
}
