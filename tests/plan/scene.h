// A job for the planner's tests: a graph, its inputs' elements and where they lie, on a cluster of equal
// workers.
#pragma once

#include "tests/plan/simulator.h"

enum {
    MOST_INPUTS = 16,
    MOST_OUTPUTS = 48
};

typedef struct {
    Simulator simulator;
    Graph graph;
    Array arrays[MOST_INPUTS];
    PlanInput inputs[MOST_INPUTS];
    Placement placements[MOST_INPUTS];
    PlanOutput outputs[MOST_OUTPUTS];
    int output_count;
    WorkerProfile workers[MOST_WORKERS];
    ClusterProfile cluster;
    uint64_t random_state;
} Scene;

void scene_open(Scene *scene, int workers, uint64_t seed);
void scene_close(Scene *scene);

// From `low` to `high`, both included.
int64_t scene_random(Scene *scene, int64_t low, int64_t high);

// An input that the coordinator stores, filled with integers from -4 to 3.
int scene_input(Scene *scene, const TensorType *type, bool resident);
void scene_place(Scene *scene, int input, int worker, const Box *box);

// Adds a node that must be valid, and returns its first output. `setting` may be NULL.
int scene_node(Scene *scene, const char *op, int first, int second, int third, const Setting *setting);

void scene_output(Scene *scene, int value, bool keep);
PlanRequest scene_request(Scene *scene);

// Plans with that strategy, or with a search if it is NULL.
Plan *scene_plan(Scene *scene, const Strategy *strategy);

// Runs the plan, and checks all that it leaves against one worker that gets every input whole.
void scene_check(Scene *scene, const Plan *plan);
