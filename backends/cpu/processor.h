// What the processor says of itself.
#pragma once

#include "core/text.h"

// Its model, or "CPU" if it does not tell.
ShortText processor_name(void);

// The size of a core's second cache, or a common one.
int64_t processor_second_cache(void);

// Whether one core writes memory faster past the caches than through them. Xeons differ: it is slower on
// some, and 1.6 times as fast on Ice Lake.
bool processor_streams_quickly(void);
