#ifdef __x86_64__
#define REAL_BITS 64
#define KERNELS kernels_avx2_f64
#include "backends/cpu/vector/avx2.h"

#include "backends/cpu/kernels/table.h"
#endif
