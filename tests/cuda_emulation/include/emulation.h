// What compiled kernels need of the emulator: their thread's place, and ways to meet other threads.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cuda_runtime_api.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    EMULATED_LANES = 32
};

// Of the thread that is running.
typedef struct {
    dim3 thread;
    dim3 block;
    dim3 block_size;
    dim3 grid_size;
    char *shared; // the block's dynamic shared memory
} EmulatedPlace;

extern EmulatedPlace emulated_place;

// Ends the process, for a use of CUDA whose outcome is undefined.
__attribute__((noreturn, format(printf, 1, 2))) void emulation_fault(const char *format, ...);

// Calls a kernel with its argument, whose type only the kernel's own file knows.
typedef void (*EmulatedCall)(const void *kernel, const void *argument);

// Makes a kernel known to the runtime, as nvcc's start-up code does.
void emulation_register(const void *kernel, EmulatedCall call, size_t argument_size);

// Waits for the block's other threads that have not returned, and gives how many came with `vote` set. All
// must come from the same line.
int emulation_barrier(bool vote, int line);

// Acts for a whole warp, given what each lane brought. A lane that has returned brings NULL.
typedef void (*WarpOperation)(void *const lanes[EMULATED_LANES]);

// Waits for the warp's other lanes, which must come with the same operation from the same line.
void emulation_meet(WarpOperation operation, void *brought, int line);

// cp.async. The target holds NaN until its thread waits for the copy; a NULL source gives zeros.
void emulation_copy_start(void *shared, const void *global);
void emulation_copy_commit(void);
void emulation_copy_wait(int pending_groups);

#ifdef __cplusplus
}
#endif
