// Finds room for elements that no op has chosen a place for, and moves them in parts when memory is short.
// No box or value here is empty.
#pragma once

#include "plan/fetch.h"

// Cuts a box into slabs, at most one for each worker, in proportion to their free memory.
// Unless the draft is frugal, its home gets it whole. `growing_axis` is cut only if no other axis
// will do, and may be -1.
NeedList spread_box(Draft *draft, const Box *box, int growing_axis);

// The whole value as disjoint boxes, not yet fetched: each where it lies, and the rest spread.
NeedList spread_cover(Draft *draft, int value);

// Cuts a need into parts that take little memory each.
NeedList spread_parts(Draft *draft, int value, const Need *need);

// Fetches a box for one use. The pieces that this makes are forgotten, so their buffers are soon free again.
void spread_borrow(Draft *draft, int value, Need *need);

// Copies a box of a value to a place of its shape, part by part.
void spread_copy(Draft *draft, int value, const Box *box, const Location *target);
