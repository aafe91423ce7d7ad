#ifdef __x86_64__
#define REAL_BITS 32
#define KERNELS kernels_avx512_f32
#include "backends/cpu/vector/avx512.h"

#include "backends/cpu/kernels/table.h"
#endif
