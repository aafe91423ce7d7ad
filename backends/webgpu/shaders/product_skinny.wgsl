// A product with few rows, which streams its right factor. A team shares the k axis of one block of the output.

fn run(group: u32, thread: u32) {
    let team = join_team(group, thread);
    let shape = shape_of(OUT);
    let blocks = vec4(shape.xy, divide_up(shape.z, 4u), divide_up(shape.w, 4u));
    let corner = position_of(team.item, blocks) * vec4(1u, 1u, 4u, 4u);
    let exists = corner.x < shape.x;
    let depth = select(0u, shape_of(A).w, exists);

    var sums = Block();
    for (var k = 4u * team.member; k < depth; k += 4u * team.size) {
        // Blocks hold rows where WGSL's matrices hold columns, which turns the product around.
        sums += load_factor(vec4(corner.xy, k, corner.w)) * load_block(A, vec4(corner.xyz, k));
    }
    for (var row = 0u; row < min(shape.z, 4u); row++) {
        let total = reduce(team, REDUCE_SUM, sums[0]);
        if exists && team.member == 0u {
            finish_row(corner + vec4(0u, 0u, row, 0u), total);
        }
        sums = drop_first_row(sums);
    }
}
