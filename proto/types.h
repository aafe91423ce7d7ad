// Tensor types in messages. Those give a quantized tensor's dtype and shape as its users see them, and its
// quantization; its bytes are those of the packed form.
#pragma once

#include "core/arena.h"
#include "core/quantized.h"
#include "proto/plait.pb-c.h"

// These borrow the shape of a plain type, and need the arena only for a quantized one. If that fails, the
// message describes the packed bytes.
void wire_describe(Arena *arena, Plait__Tensor *message, const TensorType *type);
void wire_describe_input(Arena *arena, Plait__Input *message, const TensorType *type);

// These check what the message says.
MUST_CHECK bool wire_read_type(const Plait__Tensor *message, TensorType *type, Error *error);
MUST_CHECK bool wire_read_input_type(const Plait__Input *message, TensorType *type, Error *error);
