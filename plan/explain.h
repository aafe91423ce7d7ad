// The plan as text. These do nothing unless the request asks for an explanation.
#pragma once

#include "plan/fetch.h"

void explain_line(Draft *draft, const char *format, ...) PRINTF_LIKE(2);
void explain_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards,
                  double seconds);

// Adds the totals, and gives the text to the plan.
void explain_finish(Draft *draft);
