// Changing placement: brings boxes of a value to the workers that need them, by intersecting boxes.
#pragma once

#include "plan/draft.h"

typedef struct {
    int worker;
    Box box;
    Operand operand; // filled by `fetch`
} Need;

typedef LIST(Need) NeedList;
typedef LIST(Box) BoxList;

// Each element that no worker has crosses the coordinator's link once; the rest moves in one exchange.
void fetch(Draft *draft, int value, Need *needs, int count);

// A box of a view's output, given the operand of that box's source.
Operand fetch_show(Draft *draft, const Node *node, const Need *source, const Box *box);

// Where the value lies now, seen through any views. The boxes may overlap, and need not cover it.
NeedList fetch_survey(Draft *draft, int value);

// Follows views down to the value that holds the elements of a box that is not empty, and turns it into
// theirs.
int fetch_source(const Draft *draft, int value, Box *box);

// Takes `hole` out of the boxes, and adds what it took to `taken` unless that is NULL.
void boxes_cut_out(Arena *arena, BoxList *boxes, const Box *hole, BoxList *taken);
