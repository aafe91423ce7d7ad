// Tensor bytes between a client and its job: arguments in and outputs out, inline, in chunks under credit, or
// in places in shared memory.
#pragma once

#include "coordinator/client.h"

// Takes the arguments that came with the Run, and leaves the job uploading if there are more.
MUST_CHECK bool upload_start(Job *job, const Plait__Run *run, Spool *spool, Error *error);

// Leaves the job waiting after its last chunk.
MUST_CHECK bool upload_take_chunk(Job *job, const Plait__Chunk *chunk, zmq_msg_t *payload, Spool *spool,
                                  Error *error);

// The first credit, with places for the arguments if the client would like them.
void upload_invite(Job *job, Spool *spool);

void upload_grant(Job *job, uint32_t chunks);

// Puts the job's `outputs` into the result if they are small, or else marks it as streamed.
MUST_CHECK bool delivery_start(Job *job, Plait__Result *result, Error *error);

// Lets the client read streamed outputs in place, if it would like to and they all lie in shared memory.
void delivery_offer(Job *job, Spool *spool, Plait__Result *result);

// Sends up to that many chunks. `is_done` tells whether the last has gone.
MUST_CHECK bool delivery_send(Job *job, uint32_t chunks, bool *is_done, Error *error);
