// A libplait client for test_resending.py: appender ADDRESS. For each line "wait N" it appends N to the
// tensor "log" and prints the sum of that; for "forget N" it submits the same, and drops the future.
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static plait_function *prepare_step(plait_cluster *cluster, plait_error *error) {
    plait_resident *log = plait_get(cluster, "log", error);
    if (!log)
        return NULL;
    plait_graph *graph = plait_graph_create();
    plait_tensor *grown =
        plait_append_step(plait_use(graph, log), plait_argument(graph, PLAIT_F32, PLAIT_INTS(1)), 0);
    plait_function *step =
        plait_prepare(cluster, graph, PLAIT_TENSORS(plait_sum(grown, PLAIT_INTS(0), true)), error);
    plait_graph_destroy(graph);
    plait_release(log);
    return step;
}

static bool obey(plait_function *step, const char *line, plait_error *error) {
    float number = strtof(line + strcspn(line, " "), NULL);
    float sum = 0;
    plait_array argument = PLAIT_ARRAY(&number, PLAIT_F32, 1);
    if (strncmp(line, "forget", 6) == 0) {
        plait_future *future = plait_submit_call(step, 1, &argument, NULL, error);
        plait_future_destroy(future);
        return future != NULL;
    }
    if (plait_call(step, 1, &argument, &PLAIT_ARRAY(&sum, PLAIT_F32, 1), error) != PLAIT_OK)
        return false;
    printf("%.0f\n", (double)sum);
    fflush(stdout);
    return true;
}

int main(int count, char **arguments) {
    plait_error error;
    plait_connect_options patient = {.timeout = 120, .silence = 120};
    plait_cluster *cluster = plait_connect(count > 1 ? arguments[1] : NULL, &patient, &error);
    plait_function *step = cluster ? prepare_step(cluster, &error) : NULL;
    bool is_well = step != NULL;
    for (char line[64]; is_well && fgets(line, sizeof line, stdin);)
        is_well = obey(step, line, &error);
    if (!is_well)
        fprintf(stderr, "%s\n", error.message);
    plait_function_destroy(step);
    plait_close(cluster);
    return is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}
