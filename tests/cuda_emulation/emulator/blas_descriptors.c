// cuBLASLt's handles and descriptors. An attribute must come with exactly the size that is documented for it.
#include <stdlib.h>
#include <string.h>

#include "cublasLt.h"
#include "tests/cuda_emulation/emulator/memory.h"

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    *handle = must_allocate(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_INVALID_VALUE)
        return "an unsupported value or parameter was passed";
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "the combination is not supported" : "the call failed";
}

static cublasStatus_t set(void *field, size_t field_size, const void *value, size_t size) {
    if (!value || size != field_size)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit(cublasLtMatmulDesc_t operation, cublasComputeType_t compute_type,
                                      cudaDataType_t scale_type) {
    *operation =
        (cublasLtMatmulDescOpaque_t){compute_type, scale_type, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name, const void *value,
                                              size_t size) {
    if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER)
        return set(&operation->bias, sizeof(void *), value, size);
    if (name == CUBLASLT_MATMUL_DESC_EPILOGUE)
        return set(&operation->epilogue, sizeof(uint32_t), value, size);
    return set(&operation->transposes[name == CUBLASLT_MATMUL_DESC_TRANSB], sizeof(int32_t), value, size);
}

cublasStatus_t cublasLtMatrixLayoutInit(cublasLtMatrixLayout_t layout, cudaDataType_t type, uint64_t rows,
                                        uint64_t columns, int64_t leading) {
    *layout = (cublasLtMatrixLayoutOpaque_t){type, 1, (int64_t)rows, (int64_t)columns, leading};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, const void *value,
                                                size_t size) {
    if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set(&layout->batches, sizeof(int32_t), value, size);
    return set(&layout->batch_stride, sizeof(int64_t), value, size);
}

cublasStatus_t cublasLtMatmulPreferenceInit(cublasLtMatmulPreference_t preference) {
    *preference = (cublasLtMatmulPreferenceOpaque_t){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t size) {
    if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(&preference->workspace_bytes, sizeof(uint64_t), value, size);
    if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(&preference->reduction_schemes, sizeof(uint32_t), value, size);
    return set(&preference->alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], sizeof(uint32_t),
               value, size);
}
