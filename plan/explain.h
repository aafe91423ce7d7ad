// The plan as text.
#pragma once

#include "plan/estimate.h"
#include "plan/fuse.h"

void explain_line(Plan *plan, const char *format, ...) PRINTF_LIKE(2);

// These do nothing unless the request asks for an explanation.
void explain_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards,
                  const Estimate *estimate);
void explain_fused(Draft *draft, const Chain *chain);
// What the node just explained had to be sent by the coordinator.
void explain_upload(Draft *draft, int64_t bytes);

void explain_totals(Draft *draft);
