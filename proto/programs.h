// Programs to and from the wire.
#pragma once

#include "core/program.h"
#include "proto/worker.pb-c.h"

// Borrows from the program. NULL if the arena fails.
Plait__Program *program_encode(Arena *arena, const Program *program);

// Gives the order the present values of the program's variables. Failure stays in the arena.
void program_encode_values(Arena *arena, const Program *program, Plait__Execute *order);

// Any values will do, since kernels are checked when they are launched.
MUST_CHECK bool program_set_values(Program *program, const Plait__Execute *order, Error *error);

// Checks all that does not depend on a backend: kinds, slots, spans, ranks and peers. A shipment comes back
// as a run of bytes.
MUST_CHECK bool program_decode(Arena *arena, const Plait__Program *message, int ranks, Program *program,
                               Error *error);
