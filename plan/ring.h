// A ring: each worker keeps its part of a free label, while the inputs of a merged label are cut too and go
// round, one hop during each turn's kernels. No worker ever holds more than three parts of them.
#pragma once

#include "plan/shards.h"

void ring_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards);
