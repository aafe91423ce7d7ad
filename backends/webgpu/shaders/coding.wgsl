// How a quantized row is coded, laid out as in coding.h.

struct Coding {
    @align(16) bits: u32,
    packing_shift: u32, // the logarithm of how many codes share an element
    block: u32,
    lowest: f32,
    highest: f32,
}
