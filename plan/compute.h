// Writes the steps of a sharded node. A shard that moves much over the coordinator's link runs in waves, so
// that the next wave's upload and the last one's download proceed during its kernels.
#pragma once

#include "plan/estimate.h"

void compute_node(Draft *draft, const Node *node, const NeedList *shards, const Estimate *estimate);
