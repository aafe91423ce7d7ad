#include "backends/cuda/device.h"

#include "core/numbers.h"

static ErrorCode error_code(cudaError_t status) {
    switch (status) {
    case cudaErrorMemoryAllocation:
        return ERROR_OUT_OF_MEMORY;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorNotSupported:
        return ERROR_UNSUPPORTED;
    case cudaErrorInvalidValue:
    case cudaErrorInvalidConfiguration:
    case cudaErrorLaunchOutOfResources:
        return ERROR_INTERNAL;
    default:
        return ERROR_UNAVAILABLE;
    }
}

bool cuda_check(cudaError_t status, const char *doing, Error *error) {
    if (status == cudaSuccess)
        return true;
    // The runtime remembers a failure, which cuBLAS and NCCL would later take for their own.
    cudaGetLastError();
    return FAIL(error, error_code(status), "cannot %s: CUDA says: %s", doing, cudaGetErrorString(status));
}

void *cuda_scratch_allocate(CudaBackend *cuda, int64_t bytes, Error *error) {
    void *address = NULL;
    size_t size = (size_t)max_i64(bytes, 1);
    cudaError_t status = cudaMallocFromPoolAsync(&address, size, cuda->pool, cuda->stream);
    if (status == cudaErrorMemoryAllocation) {
        // What queued work still holds comes free when that is done.
        cudaGetLastError();
        status = cudaStreamSynchronize(cuda->stream);
        if (status == cudaSuccess)
            status = cudaMemPoolTrimTo(cuda->pool, 0);
        if (status == cudaSuccess)
            status = cudaMallocFromPoolAsync(&address, size, cuda->pool, cuda->stream);
    }
    if (cuda_check(status, "allocate", error))
        return address;
    if (error->code == ERROR_OUT_OF_MEMORY)
        error_set(error, ERROR_OUT_OF_MEMORY, "cuda:%d has no room for %s", cuda->base.device_index,
                  bytes_text(bytes).chars);
    return NULL;
}

void cuda_scratch_free(CudaBackend *cuda, void *address) {
    // This fails only on a lost device, which the next call reports.
    if (address)
        cudaFreeAsync(address, cuda->stream);
}
