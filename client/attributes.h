// An op's settings, as a node of a job carries them.
#pragma once

#include "ops/attribute.h"
#include "proto/wire.h"

// The node borrows what the settings point to. If memory runs out, the arena says so.
void attributes_write(Arena *arena, Plait__Node *node, const Setting *settings, int count);
