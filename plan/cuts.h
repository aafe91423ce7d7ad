// Where to cut a label, and how much of it each worker should get.
#pragma once

#include "plan/draft.h"

// The multiples on which the node and those after it would like a label cut.
int64_t label_preferred_granule(const Draft *draft, const Node *node, int label);

// What the cuts fall on when a box's range of the label is to make that many parts.
int64_t label_granule(const Draft *draft, const Node *node, int label, int64_t length, int parts);

// Cuts a box's range of the label, which starts at 0, into parts whose work is as the weights. None is empty,
// so there may be fewer than `count`: the first so many. Returns how many, and one more position than that.
int cut_by_work(const Draft *draft, const Node *node, const Box *box, int label, const double *weights,
                int count, int64_t *positions);

// Each worker's share of the label: by its speed, as far as its memory allows. NULL if the arena fails.
double *worker_shares(Draft *draft, const Node *node, int label, const int *workers, int count);

double work_seconds(const WorkerProfile *worker, const Node *node, Cost cost);
