// Chooses how to shard a node, by the predicted time of its kernels and of the moves that they need.
#pragma once

#include "plan/shards.h"

Choice choose_sharding(Draft *draft, const Node *node);

// Counts a move of a resident's pieces, which is paid once, as a small share of its time.
double predict_seconds(Draft *draft, const Node *node, const NeedList *shards);

double link_seconds(const LinkProfile *link, double bytes);
