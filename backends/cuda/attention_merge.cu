// Merges the parts that the splits of the keys have left. A block takes some columns of one row; its warps
// share out the splits, and their sums are added in a fixed order.
#include "backends/cuda/attention_tile.cuh"
#include "backends/cuda/warp.cuh"

namespace {

constexpr int LANE_COLUMNS = ATTENTION_MERGE_COLUMNS / WARP_SIZE;
constexpr int MAX_THREADS = ATTENTION_MERGE_MAX_WARPS * WARP_SIZE;

// The grid is [rows of all matrices, tiles of columns].
template <typename Number>
__global__ void __launch_bounds__(MAX_THREADS, 1) attention_merge(const AttentionArguments given) {
    __shared__ Number warp_sums[ATTENTION_MERGE_MAX_WARPS][ATTENTION_MERGE_COLUMNS];
    int lane = int(threadIdx.x) % WARP_SIZE;
    int warp = int(threadIdx.x) / WARP_SIZE;
    int warps = int(blockDim.x) / WARP_SIZE;
    int splits = int(given.splits);
    int64_t part_size = given.value_depth + PART_EXTRAS;
    const Number *parts = static_cast<const Number *>(given.parts) + blockIdx.x * given.splits * part_size;
    const Number *extras = parts + given.value_depth;
    int64_t first_column = int64_t(blockIdx.y) * ATTENTION_MERGE_COLUMNS;

    Number peak = -INFINITY;
#pragma unroll 4
    for (int split = lane; split < splits; split += WARP_SIZE)
        peak = fmax(peak, extras[split * part_size + PART_PEAK]);
    peak = warp_max(peak);
    auto weight_of = [&](int split) { return exp(extras[split * part_size + PART_PEAK] - origin_of(peak)); };

    Number sums[LANE_COLUMNS] = {};
#pragma unroll 4
    for (int split = warp; split < splits; split += warps) {
        Number weight = weight_of(split);
#pragma unroll
        for (int i = 0; i < LANE_COLUMNS; i++) {
            int64_t column = first_column + lane + i * WARP_SIZE;
            sums[i] += weight * (column < given.value_depth ? parts[split * part_size + column] : 0);
        }
    }
    Number total = 0;
    for (int split = lane; split < splits; split += WARP_SIZE)
        total += weight_of(split) * extras[split * part_size + PART_TOTAL];
    total = warp_sum(total);
#pragma unroll
    for (int i = 0; i < LANE_COLUMNS; i++)
        warp_sums[warp][lane + i * WARP_SIZE] = sums[i];
    __syncthreads();

    unsigned group = unsigned(given.group);
    unsigned rows = group * unsigned(given.queries);
    unsigned matrix = blockIdx.x / rows;
    unsigned batch = matrix / unsigned(given.key_heads);
    unsigned head = matrix % unsigned(given.key_heads) * group + blockIdx.x % group;
    unsigned query = blockIdx.x % rows / group;
    int columns = int(lesser<int64_t>(given.value_depth - first_column, ATTENTION_MERGE_COLUMNS));
    for (int column = int(threadIdx.x); column < columns; column += int(blockDim.x)) {
        Number sum = 0;
        for (int other = 0; other < warps; other++)
            sum += warp_sums[other][column];
        int64_t out = offset_of(given.out, batch, head, query, first_column + column);
        store_float(given.out, out, sum * inverse_of(total));
    }
    if (given.lse.address && threadIdx.x == 0 && blockIdx.y == 0)
        store_float(given.lse, offset_of(given.lse, batch, head, query), peak + log(total));
}

} // namespace

const void *attention_merge_kernel(bool is_f64) {
    return is_f64 ? kernel_address(attention_merge<double>) : kernel_address(attention_merge<float>);
}
