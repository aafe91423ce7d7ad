// A map whose operands are all floats, four elements a thread.

fn run(group: u32, thread: u32) {
    let shape = shape_of(OUT);
    let position = position_of_quad(group * THREADS + thread, shape.xyz, shape.w);
    if position.x < shape.x {
        // An absent operand has rows of no length, and so reads as zeros.
        let x = load_along_row(X, position);
        store_along_row(position, apply(x, load_along_row(Y, position), load_along_row(Z, position)));
    }
}
