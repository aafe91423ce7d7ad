// Seeded random choices (SplitMix64). Draw at most once in an argument list or initialiser: compilers differ
// in their order, and a seed must mean the same case everywhere.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/numbers.h"

typedef struct {
    uint64_t state;
} Random;

static inline uint64_t random_bits(Random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// Both ends included.
static inline int64_t random_between(Random *random, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(random) % (uint64_t)(high - low + 1));
}

static inline bool random_one_in(Random *random, int64_t count) {
    return random_between(random, 1, count) == 1;
}

// In [0, 1).
static inline double random_unit(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

// Bell-shaped, with mean 0 and variance 1.
static inline double random_bell(Random *random) {
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += random_unit(random);
    return 2 * sum - 3;
}

#define RANDOM_OF(random, array) ((array)[random_between(random, 0, (int64_t)COUNT_OF(array) - 1)])
