// Chooses how to shard one node, by its estimate alone. The search tries runners-up against the whole graph.
#pragma once

#include "plan/estimate.h"

Choice choose_sharding(Draft *draft, const Node *node, RunnersUp *runners_up);
