// The energy that this machine's processors use, from Linux's RAPL counters. They count all that runs on it.
#pragma once

#include <stdint.h>

#include "core/error.h"

enum {
    ENERGY_MAX_PACKAGES = 16
};

typedef struct {
    int64_t microjoules[ENERGY_MAX_PACKAGES];
    int64_t range[ENERGY_MAX_PACKAGES]; // at which a counter starts again; 0 where there is none
} EnergyReading;

// From /sys/class/powercap, or from $PLAIT_POWERCAP where a container has that elsewhere. Fails as
// unsupported, with the reason, if no counter can be read.
MUST_CHECK bool energy_read(EnergyReading *reading, Error *error);

// For readings that are at most a few minutes apart, so that no counter has come round twice.
double energy_joules_between(const EnergyReading *before, const EnergyReading *after);
