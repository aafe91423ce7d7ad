#include "collectives/collectives.h"

#include <sched.h>

#include "core/clock.h"

// Polling flat out keeps small exchanges quick. A longer wait means that a peer is still computing, perhaps
// on this very core. Transfers advance only while they are polled, so the naps stay short.
static const double spin_seconds = 20e-6;
static const double yield_seconds = 20e-3;
static const double nap_seconds = 50e-6;

bool collectives_exchange(Collectives *collectives, const Transfer *transfers, int count,
                          const atomic_bool *abandon, Error *error) {
    if (!collectives->functions->start(collectives, transfers, count, error))
        return false;
    double started = clock_seconds();
    for (unsigned polls = 1;; polls++) {
        bool done = false;
        if (!collectives->functions->poll(collectives, &done, error))
            return false;
        if (done)
            return true;
        if (atomic_load(abandon))
            return FAIL(error, ERROR_UNAVAILABLE,
                        "the exchange was abandoned, because its team lost a worker");
        double waited = clock_seconds() - started;
        if (waited > yield_seconds && polls % 16 == 0)
            clock_sleep(nap_seconds);
        else if (waited > spin_seconds)
            sched_yield();
    }
}

void collectives_destroy(Collectives *collectives) {
    if (collectives)
        collectives->functions->destroy(collectives);
}
