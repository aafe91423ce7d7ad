#ifdef __aarch64__
#define REAL_BITS 64
#define KERNELS kernels_neon_f64
#include "backends/cpu/vector/neon.h"

#include "backends/cpu/kernels/table.h"
#endif
