// The functions of a map, on floats.

struct Parameters {
    map: u32, // a MapFunction
}

fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    let tail = decay(-abs(x));
    return select(tail, vec4(1.0), x > vec4(0.0)) / (1.0 + tail);
}

// The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun: within 1e-7.
fn normal_distribution(x: vec4<f32>) -> vec4<f32> {
    let z = min(abs(x), vec4(20.0)) * 0.70710678;
    let t = 1.0 / (1.0 + 0.3275911 * z);
    let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let tail = 0.5 * series * decay(-z * z);
    return select(tail, 1.0 - tail, x > vec4(0.0));
}

fn apply(x: vec4<f32>, y: vec4<f32>, z: vec4<f32>) -> vec4<f32> {
    switch launch.parameters.map {
        case MAP_ADD: { return x + y; }
        case MAP_SUB: { return x - y; }
        case MAP_MUL: { return x * y; }
        case MAP_DIV: { return divide(x, y); }
        case MAP_MUL_ADD: { return fma(x, y, z); }
        case MAP_RELU: {
            let bits = bitcast<vec4<u32>>(x);
            return bitcast<vec4<f32>>(select(bits, vec4(0u), (bits > vec4(SIGN_BIT)) & !are_nan(x)));
        }
        case MAP_SILU: { return x * sigmoid(x); }
        case MAP_GELU: { return x * normal_distribution(x); }
        case MAP_GELU_TANH: {
            // (1 + tanh(u)) / 2 is sigmoid(2u), and the factor is 2 sqrt(2 / pi).
            let bounded = clamp(x, vec4(-20.0), vec4(20.0));
            return x * sigmoid(1.5957691216 * (bounded + 0.044715 * bounded * bounded * bounded));
        }
        default: { return x; }
    }
}
