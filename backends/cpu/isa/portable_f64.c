#define REAL_BITS 64
#define KERNELS kernels_portable_f64
#include "backends/cpu/vector/portable.h"

#include "backends/cpu/kernels/table.h"
