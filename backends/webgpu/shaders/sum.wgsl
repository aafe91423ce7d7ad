// Sums of rows, a team for each. Where the output has several columns, each sums one segment of its row.

struct Parameters {
    team_size: u32,
    teams_interleave: u32,
    segment: u32, // its length
}

fn run(group: u32, thread: u32) {
    let team = join_team(group, thread);
    let position = position_of(team.item, shape_of(OUT));
    let exists = position.x < shape_of(OUT).x;
    let start = position.w * launch.parameters.segment;
    let length = select(0u, min(left_of(shape_of(X).w, start), launch.parameters.segment), exists);
    let first = index_of(X, vec4(position.xyz, start));
    let stride = strides_of(X).w;

    var bits: vec2<u32>;
    if is_float(X) {
        var sums = vec4(0.0);
        for (var column = 4u * team.member; column < length; column += 4u * team.size) {
            sums += load_floats(X, first + column * stride, stride, length - column);
        }
        bits = round_floats(vec4(sum_of(reduce(team, REDUCE_SUM, sums))), dtype_of(OUT)).xx;
    } else {
        var sum = ZERO;
        for (var column = team.member; column < length; column += team.size) {
            sum = add(sum, load_integer(X, first + column * stride));
        }
        bits = reduce_bits(team, REDUCE_INTEGER_SUM, sum.xyxy).xy;
    }
    if exists && team.member == 0u {
        store_bits(OUT, index_of(OUT, position), bits);
    }
}
