// Chooses how to shard one node, by its estimate alone. The search tries runners-up against the whole graph.
#pragma once

#include "plan/estimate.h"

// `runner_up` is the best of those that cut differently.
Choice choose_sharding(Draft *draft, const Node *node, RunnerUp *runner_up);
