// Each thread runs as far as it can before the next starts, and each warp likewise. That is the most lopsided
// order that a GPU allows, so a missing barrier shows, in this order or in the reverse.
#include "tests/cuda_emulation/emulator/grid.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda_emulation/emulator/fiber.h"
#include "tests/cuda_emulation/emulator/memory.h"

enum {
    COPY_BYTES = 16,
    MAX_COPIES = 256, // that one thread has in flight
};

typedef enum {
    READY,
    AT_MEETING,
    AT_BARRIER,
    RETURNED,
} State;

typedef struct {
    void *target;
    const void *source;
    int group;
} Copy;

typedef struct {
    Fiber fiber;
    dim3 index;
    State state;
    int line; // at which it waits
    WarpOperation operation;
    void *brought;
    int copy_count;
    int committed_groups;
    Copy *copies;
} Thread;

EmulatedPlace emulated_place;

static const Grid *grid;
static Thread threads[MAX_BLOCK_THREADS];
static Thread *running; // NULL outside a kernel's code
static Fiber scheduler;
static int votes;      // at the barrier that threads are coming to
static int last_votes; // at the one that they are leaving

void emulation_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "CUDA emulation: ");
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (grid)
        fprintf(stderr, " (block %u, %u, %u; thread %u)", emulated_place.block.x, emulated_place.block.y,
                emulated_place.block.z, emulated_place.thread.x);
    fprintf(stderr, "\n");
    abort();
}

static void stop_at(State state, int line) {
    running->state = state;
    running->line = line;
    fiber_switch(&running->fiber, &scheduler);
}

static void run_threads(void) {
    for (;;) {
        grid->call(grid->kernel, grid->argument);
        stop_at(RETURNED, 0);
    }
}

int emulation_barrier(bool vote, int line) {
    votes += vote;
    stop_at(AT_BARRIER, line);
    return last_votes;
}

void emulation_meet(WarpOperation operation, void *brought, int line) {
    running->operation = operation;
    running->brought = brought;
    stop_at(AT_MEETING, line);
}

void emulation_copy_start(void *shared, const void *global) {
    if ((uintptr_t)shared % COPY_BYTES != 0 || (uintptr_t)global % COPY_BYTES != 0)
        emulation_fault("cp.async from %p to %p is not aligned to 16 bytes", global, shared);
    if (memory_is_device(shared) || (global && !memory_is_device(global)))
        emulation_fault("cp.async copies only from global to shared memory");
    if (running->copy_count == MAX_COPIES)
        emulation_fault("a thread has more than %d copies in flight", MAX_COPIES);
    memset(shared, POISON, COPY_BYTES);
    running->copies[running->copy_count++] = (Copy){shared, global, running->committed_groups};
}

void emulation_copy_commit(void) {
    running->committed_groups++;
}

void emulation_copy_wait(int pending_groups) {
    static const char zeros[COPY_BYTES];
    int kept = 0;
    for (int i = 0; i < running->copy_count; i++) {
        Copy copy = running->copies[i];
        if (copy.group < running->committed_groups - pending_groups)
            memcpy(copy.target, copy.source ? copy.source : zeros, COPY_BYTES);
        else
            running->copies[kept++] = copy;
    }
    running->copy_count = kept;
}

static int in_order(int index, int count) {
    return grid->reversed ? count - 1 - index : index;
}

// False if no lane waits for the others.
static bool hold_meeting(Thread *warp, int lanes) {
    const Thread *first = NULL;
    for (int lane = 0; lane < lanes && !first; lane++)
        first = warp[lane].state == AT_MEETING ? &warp[lane] : NULL;
    if (!first)
        return false;
    void *brought[EMULATED_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++) {
        Thread *thread = &warp[lane];
        if (thread->state == RETURNED)
            continue;
        if (thread->state != AT_MEETING || thread->operation != first->operation ||
            thread->line != first->line)
            emulation_fault("a warp has diverged: its lanes wait at lines %d and %d", first->line,
                            thread->line);
        brought[lane] = thread->brought;
        thread->state = READY;
    }
    first->operation(brought);
    return true;
}

// Until each lane has returned or is at a barrier.
static void run_warp(Thread *warp, int lanes) {
    do {
        for (int i = 0; i < lanes; i++) {
            running = &warp[in_order(i, lanes)];
            emulated_place.thread = running->index;
            if (running->state == READY)
                fiber_switch(&scheduler, &running->fiber);
        }
        running = NULL;
    } while (hold_meeting(warp, lanes));
}

// False if all threads have returned.
static bool pass_barrier(int count) {
    const Thread *first = NULL;
    for (Thread *thread = threads; thread < threads + count; thread++) {
        if (thread->state == RETURNED)
            continue;
        first = first ? first : thread;
        if (thread->line != first->line)
            emulation_fault("a block has diverged: its threads wait at lines %d and %d", first->line,
                            thread->line);
        thread->state = READY;
    }
    last_votes = votes;
    votes = 0;
    return first != NULL;
}

static void run_block(int count) {
    memset(emulated_place.shared, POISON, grid->shared_bytes);
    for (int i = 0; i < count; i++) {
        threads[i].state = READY;
        threads[i].copy_count = 0;
    }
    int warps = (count + EMULATED_LANES - 1) / EMULATED_LANES;
    do {
        for (int i = 0; i < warps; i++) {
            int first = in_order(i, warps) * EMULATED_LANES;
            run_warp(&threads[first], count - first < EMULATED_LANES ? count - first : EMULATED_LANES);
        }
    } while (pass_barrier(count));
}

static dim3 index_in(dim3 size, uint64_t number) {
    return (dim3){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                  (unsigned)(number / size.x / size.y)};
}

void grid_run(const Grid *given) {
    grid = given;
    int count = (int)(grid->threads.x * grid->threads.y * grid->threads.z);
    for (int i = 0; i < count; i++) {
        threads[i].index = index_in(grid->threads, (uint64_t)i);
        if (!threads[i].copies) {
            threads[i].copies = must_allocate(MAX_COPIES * sizeof(Copy));
            fiber_create(&threads[i].fiber, run_threads);
        }
    }
    void *shared = NULL;
    if (posix_memalign(&shared, 1024, grid->shared_bytes + !grid->shared_bytes) != 0)
        emulation_fault("no host memory for a block");
    emulated_place =
        (EmulatedPlace){.block_size = grid->threads, .grid_size = grid->blocks, .shared = shared};
    uint64_t blocks = (uint64_t)grid->blocks.x * grid->blocks.y * grid->blocks.z;
    for (uint64_t i = 0; i < blocks; i++) {
        emulated_place.block = index_in(grid->blocks, grid->reversed ? blocks - 1 - i : i);
        run_block(count);
    }
    free(shared);
    grid = NULL;
}
