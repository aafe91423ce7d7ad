// Streams. Work runs as late as CUDA allows: only when the host waits for it, or has asked after it a few
// times.
#pragma once

#include "emulation.h"

// Does some queued work, and says whether it is finished. If not, it is called again.
typedef bool (*Work)(void *data);

// The queue frees `data`, which comes from must_allocate, once the work is finished.
void stream_queue_take(cudaStream_t stream, Work work, void *data);

// The error for a stream that is not the current device's. The default stream is a fault: plait must not use
// it.
cudaError_t stream_check(cudaStream_t stream);

// Runs the work of all streams to its end.
void streams_drain(void);
