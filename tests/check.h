// cmocka with the headers that it needs, and a check that shows a plait error.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "core/error.h"

#define assert_succeeds(result, error)                                                                       \
    do {                                                                                                     \
        if (!(result)) {                                                                                     \
            fail_msg("%s", (error)->message);                                                                \
            abort(); /* never reached; cmocka does not tell the analyser so */                               \
        }                                                                                                    \
    } while (0)
