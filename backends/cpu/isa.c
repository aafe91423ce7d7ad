#include "backends/cpu/isa.h"

#include <stdlib.h>
#include <string.h>

#include "core/numbers.h"

#ifdef __x86_64__
#include <cpuid.h>

// The compiler's tests also ask whether the operating system saves the registers.
static bool has_avx2(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

// The bf16 instruction is known to outrun widening only on AMD's cores.
static bool has_fast_bf16(void) {
    return has_avx512() && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}
#endif

static bool always(void) {
    return true;
}

// Best first. Those of other architectures have only a name.
static const InstructionSet sets[] = {
#ifdef __x86_64__
    {"avx512", has_fast_bf16, &kernels_avx512_f32, &kernels_avx512_f64, &kernels_avx512_bf16},
    {"avx512", has_avx512, &kernels_avx512_f32, &kernels_avx512_f64},
    {"avx2", has_avx2, &kernels_avx2_f32, &kernels_avx2_f64},
#else
    {"avx512"},
    {"avx2"},
#endif
#ifdef __aarch64__
    {"neon", always, &kernels_neon_f32, &kernels_neon_f64},
#else
    {"neon"},
#endif
    {"portable", always, &kernels_portable_f32, &kernels_portable_f64},
};

const InstructionSet *isa_choose(Error *error) {
    const char *wanted = getenv("PLAIT_CPU_ISA");
    bool forced = wanted && *wanted;
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (forced && strcmp(wanted, sets[i].name) != 0)
            continue;
        if (sets[i].is_available && sets[i].is_available())
            return &sets[i];
        is_known = true;
    }
    if (is_known)
        error_set(error, ERROR_UNSUPPORTED, "PLAIT_CPU_ISA asks for %s, which this processor lacks", wanted);
    else
        error_set(error, ERROR_INVALID, "PLAIT_CPU_ISA is \"%s\"; it must be portable, avx2, avx512 or neon",
                  wanted);
    return NULL;
}
