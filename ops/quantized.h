// The ops that work on packed tensors and their parts. No job names them: ops/rewrite.c puts them in the
// place of ops on quantized tensors, and gives each node the quantization of its rows. The quantized axis is
// always the last.
#pragma once

#include "core/quantized.h"
#include "ops/op.h"

// The two that jobs name. They only describe their result, and are always rewritten.
extern const Op op_quantize, op_dequantize;

extern const Op op_range;  // x[..., n] to the f32 [..., 2]
extern const Op op_encode; // x and an optional range[2] to a packed tensor
extern const Op op_pack;   // the parts to a packed tensor
extern const Op op_decode; // the parts, and optional indices[n], to floats

// A view of the `count` elements of a `dtype` that lie from byte `offset` of each packed row.
extern const Op op_part;

// With matmul's attributes. Its inputs are the float factor, the codes, the bias, the scales and the zero
// points.
extern const Op op_quantized_matmul;

enum {
    QUANTIZE_SCHEME,
    QUANTIZE_BLOCK,
    QUANTIZE_AXIS
};

// Whether a described quantize asks for one scale in all.
bool quantize_is_per_tensor(const Node *node);

// For `describe`: makes the last axis of the codes, or of the scales or zero points, follow the quantized
// axis's label, which then is cut only where the rows can be.
void part_follow(Port *port, Part part, Node *node, int label);

// An operand that a kernel of quantization takes, copied if it must be: floats that are not f64, or a part
// that is contiguous along its rows. Absent ones stay so.
Operand emit_as_narrow_float(Emitter *emitter, const Operand *x);
Operand emit_as_part(Emitter *emitter, const Operand *part);

// Where such a kernel can write an output, and then the copy from there if it is not the output itself.
Operand emit_narrow_output(Emitter *emitter, const Operand *out);
void emit_widening(Emitter *emitter, const Operand *out, const Operand *written);
