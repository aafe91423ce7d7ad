// A workgroup as teams of threads, each of which reduces one item. The parameters have `team_size`, a power of
// two, and `teams_interleave`: whether neighbouring threads serve neighbouring items, and not the same one.

struct Team {
    item: u32,
    thread: u32,
    member: u32,
    size: u32,
    gap: u32, // between the threads of two members
}

const REDUCE_SUM = 0u;
const REDUCE_MAX = 1u;
const REDUCE_INTEGER_SUM = 2u; // of the first two words

var<workgroup> team_slots: array<vec4<u32>, THREADS>;

fn join_team(group: u32, thread: u32) -> Team {
    let size = launch.parameters.team_size;
    let teams = THREADS / size;
    if launch.parameters.teams_interleave != 0u {
        return Team(group * teams + thread % teams, thread, thread / teams, size, teams);
    }
    return Team(group * teams + thread / size, thread, thread % size, size, 1u);
}

fn combine(reduction: u32, x: vec4<u32>, y: vec4<u32>) -> vec4<u32> {
    switch reduction {
        case REDUCE_SUM: { return bitcast<vec4<u32>>(bitcast<vec4<f32>>(x) + bitcast<vec4<f32>>(y)); }
        case REDUCE_MAX: { return bitcast<vec4<u32>>(max(bitcast<vec4<f32>>(x), bitcast<vec4<f32>>(y))); }
        default: { return add(x.xy, y.xy).xyxy; }
    }
}

// Gives each member its team's result. It has barriers, so every thread of the workgroup must call it, also
// those whose item is past the last.
fn reduce_bits(team: Team, reduction: u32, bits: vec4<u32>) -> vec4<u32> {
    team_slots[team.thread] = bits;
    workgroupBarrier();
    for (var distance = launch.parameters.team_size / 2u; distance > 0u; distance /= 2u) {
        if team.member < distance {
            let partner = team_slots[team.thread + distance * team.gap];
            team_slots[team.thread] = combine(reduction, team_slots[team.thread], partner);
        }
        workgroupBarrier();
    }
    let result = team_slots[team.thread - team.member * team.gap];
    workgroupBarrier();
    return result;
}

fn reduce(team: Team, reduction: u32, values: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(reduce_bits(team, reduction, bitcast<vec4<u32>>(values)));
}
