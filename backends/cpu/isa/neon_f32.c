#ifdef __aarch64__
#define REAL_BITS 32
#define KERNELS kernels_neon_f32
#include "backends/cpu/vector/neon.h"

#include "backends/cpu/kernels/table.h"
#endif
