// What staging does with its host memory when an exchange is abandoned. No real transport can be made to use
// that memory at a chosen moment, so one that never finishes stands in.
#include "backends/devices.h"
#include "collectives/collectives.h"
#include "tests/check.h"

typedef struct {
    Collectives base;
    void *bytes; // of its one transfer
} Stuck;

static bool stuck_start(Collectives *collectives, const Transfer *transfers, int count, Error *error) {
    (void)count;
    (void)error;
    ((Stuck *)collectives)->bytes = transfers->buffer->address;
    return true;
}

static bool stuck_poll(Collectives *collectives, bool *done, Error *error) {
    (void)collectives;
    (void)error;
    *done = false;
    return true;
}

static void stuck_destroy(Collectives *collectives) {
    (void)collectives;
}

static void a_transport_that_cannot_cancel_keeps_its_bytes(void **state) {
    (void)state;
    static const CollectivesFunctions functions = {stuck_start, stuck_poll, stuck_destroy};
    static const char sent[] = "bytes that a peer may yet fetch";
    Error error;
    Backend *backend = device_open("cpu", 0, 1, &error);
    assert_succeeds(backend, &error);
    Buffer *buffer = backend->functions->allocate(backend, sizeof sent, &error);
    assert_succeeds(buffer && backend->functions->write(backend, buffer, 0, sent, sizeof sent, &error),
                    &error);
    Stuck stuck = {{&functions, .size = 2, .cannot_cancel = true}};
    Collectives *staged = collectives_staged_take(&stuck.base, backend, &error);
    assert_succeeds(staged, &error);

    Transfer transfer = {TRANSFER_SEND, .peer = 1, .buffer = buffer, .bytes = sizeof sent};
    atomic_bool abandon = true;
    assert_false(collectives_exchange(staged, &transfer, 1, &abandon, &error));
    collectives_destroy(staged);
    assert_memory_equal(stuck.bytes, sent, sizeof sent);

    free(stuck.bytes);
    backend->functions->free(backend, buffer);
    backend_close(backend);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_transport_that_cannot_cancel_keeps_its_bytes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
