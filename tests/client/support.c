#include "tests/client/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

plait_error error;
plait_cluster *cluster;
plait_graph *graph;

void check_code(plait_code code, plait_code expected, const char *words, const char *file, int line) {
    if (code == expected && (code == PLAIT_OK || (error.code == code && strstr(error.message, words))))
        return;
    print_error("expected %s '%s', got %s '%s'\n", plait_code_name(expected), words, plait_code_name(code),
                code == PLAIT_OK ? "" : error.message);
    _fail(file, line);
}

void check_shape(const plait_tensor *tensor, int rank, const int64_t *shape, const char *file, int line) {
    check_code(plait_tensor_check(tensor, &error), PLAIT_OK, "", file, line);
    if (plait_tensor_rank(tensor) != rank ||
        memcmp(plait_tensor_shape(tensor), shape, (size_t)rank * sizeof *shape) != 0)
        _fail(file, line);
}

void check_values(plait_tensor *tensor, int count, const double *expected, const char *file, int line) {
    double actual[64];
    memset(actual, 0xff, sizeof actual);
    plait_tensor *wide = plait_astype(tensor, PLAIT_F64);
    check_code(plait_tensor_check(wide, &error), PLAIT_OK, "", file, line);
    if (count > LENGTH(actual) || plait_tensor_bytes(wide) != (size_t)count * sizeof(double))
        _fail(file, line);
    check_code(plait_run(cluster, wide, plait_array_like(wide, actual), &error), PLAIT_OK, "", file, line);
    for (int i = 0; i < count; i++) {
        if (!(fabs(actual[i] - expected[i]) <= 1e-5 * fmax(1, fabs(expected[i])))) {
            print_error("element %d is %.9g, not %.9g\n", i, actual[i], expected[i]);
            _fail(file, line);
        }
    }
}

int start_cluster(void **state) {
    (void)state;
    cluster = plait_local(&(plait_local_options){.workers = 2, .threads = 1, .device = "cpu"}, &error);
    assert_made(cluster);
    return 0;
}

int stop_cluster(void **state) {
    (void)state;
    plait_close(cluster);
    cluster = NULL;
    return 0;
}

int create_graph(void **state) {
    (void)state;
    graph = plait_graph_create();
    return graph ? 0 : -1;
}

int destroy_graph(void **state) {
    (void)state;
    plait_graph_destroy(graph);
    graph = NULL;
    return 0;
}

float *counting(int64_t count) {
    float *numbers = malloc((size_t)count * sizeof *numbers);
    assert_non_null(numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (float)i;
    return numbers;
}

uint64_t count_residents(void) {
    // A deletion waits its turn behind the releases, which a status request does not.
    assert_fails(plait_delete(cluster, "nothing", &error), PLAIT_NOT_FOUND, "nothing");
    plait_cluster_status *status = plait_status(cluster, &error);
    assert_made(status);
    uint64_t count = status->residents;
    plait_status_destroy(status);
    return count;
}
