// Products with few rows. They are bound by reading b, so they read it once, where it lies, several streams
// at a time, and widen halves in registers.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/kernels/interleaved.h"
#include "core/numbers.h"

enum {
    DOT_ROWS = 4,
    DOT_COLUMNS = 4,
    STREAM_ROWS = REGISTERS > 16 ? 8 : 6,
    STREAM_VECTORS = REGISTERS / 16 + 1,
};

// The columns of a tile, whose sums must fit in registers beside one vector of each and one of a.
INLINE int dot_width(int height) {
    return (height + 1) * DOT_COLUMNS < REGISTERS ? DOT_COLUMNS : DOT_COLUMNS - 1;
}

typedef struct {
    const Real *a[DOT_ROWS];
    const char *b[DOT_COLUMNS];
    int64_t lead; // bytes from what is read of b to what is prefetched
} DotStreams;

INLINE void dot_step(const DotStreams *streams, Vector *sums, int height, DType dtype, int64_t at,
                     int64_t left, bool starts_line) {
    Vector columns[DOT_COLUMNS];
    UNROLL
    for (int i = 0; i < dot_width(height); i++) {
        const char *address = streams->b[i] + at * loadable_size(dtype);
        if (starts_line)
            prefetch_to_second_cache(address + streams->lead);
        columns[i] = vector_load_as(address, dtype, left);
    }
    UNROLL
    for (int row = 0; row < height; row++) {
        Vector factor = vector_load(streams->a[row] + at, left);
        UNROLL
        for (int i = 0; i < dot_width(height); i++)
            sums[row * DOT_COLUMNS + i] = vector_fma(factor, columns[i], sums[row * DOT_COLUMNS + i]);
    }
}

// Its columns are `spacing` apart. At an edge the last row or column is repeated, and the repeats are not
// stored.
INLINE void dot_tile(const Product *product, int64_t row, int64_t column, int64_t spacing, int height,
                     DType dtype) {
    // Later rows find these columns in the cache, and meanwhile fetch the next.
    DotStreams streams = {.lead = row > 0 ? product->b.column_stride * loadable_size(dtype) : STREAM_LEAD};
    Vector sums[DOT_ROWS * DOT_COLUMNS];
    UNROLL
    for (int i = 0; i < height; i++)
        streams.a[i] = (const Real *)matrix_element(&product->a, min_i64(row + i, product->rows - 1), 0);
    UNROLL
    for (int i = 0; i < dot_width(height); i++)
        streams.b[i] = matrix_element(&product->b, 0, min_i64(column + i * spacing, product->columns - 1));
    UNROLL
    for (int i = 0; i < height * DOT_COLUMNS; i++)
        sums[i] = vector_splat(0);

    int64_t at = 0;
    const int64_t line = CACHE_LINE / loadable_size(dtype);
    for (; at + line <= product->depth; at += line) {
        UNROLL
        for (int64_t i = 0; i < line; i += LANES)
            dot_step(&streams, sums, height, dtype, at + i, LANES, i == 0);
    }
    for (; at < product->depth; at += LANES)
        dot_step(&streams, sums, height, dtype, at, product->depth - at, true);

    Real totals[DOT_ROWS * DOT_COLUMNS];
    vectors_sum_each(sums, height * DOT_COLUMNS, totals);
    Real alpha = (Real)product->alpha;
    const Real *addend = product->addend;
    UNROLL
    for (int j = 0; j < dot_width(height); j++, column += spacing) {
        UNROLL
        for (int i = 0; i < height; i++) {
            if (column >= product->columns || row + i >= product->rows)
                break;
            Real value = alpha * totals[i * DOT_COLUMNS + j];
            ((Real *)product->out)[(row + i) * product->out_stride + column] =
                addend ? value + addend[(row + i) * product->addend_stride + column] : value;
        }
    }
}

// The columns of a tile lie far apart, so that each stream of memory runs on from one tile to the next.
INLINE void dot_tiles(const Product *product, int height, DType dtype) {
    int64_t tiles = divide_up(product->columns, dot_width(height));
    for (int64_t tile = 0; tile < tiles; tile++) {
        for (int64_t row = 0; row < product->rows; row += height)
            dot_tile(product, row, tile, tiles, height, dtype);
    }
}

INLINE void multiply_by_columns_as(const Product *product, DType dtype) {
    if (product->rows == 1)
        dot_tiles(product, 1, dtype);
    else if (product->rows == 2)
        dot_tiles(product, 2, dtype);
    else
        dot_tiles(product, DOT_ROWS, dtype);
}

static void multiply_by_columns(const Product *given) {
    if (given->workspace && given->rows > DOT_PRODUCT_ROWS) {
        multiply_interleaved(given);
        return;
    }
    const Product product = *given; // a copy that stores cannot change
#if REAL_BITS == 32
    if (product.b.dtype == DTYPE_F16)
        multiply_by_columns_as(&product, DTYPE_F16);
    else if (product.b.dtype == DTYPE_BF16)
        multiply_by_columns_as(&product, DTYPE_BF16);
    else
#endif
        multiply_by_columns_as(&product, REAL_DTYPE);
}

// The rows of b in a tile.
typedef struct {
    int64_t first;
    int64_t spacing;
    Lookahead lookahead;
} TileRows;

// Holds a block of b, `height` rows by `vectors`, in registers, and adds its share to every row of out. Only
// its last vector may be short.
INLINE void accumulate_block(const Product *product, TileRows rows, int64_t column, int height, int vectors,
                             int64_t left, DType dtype) {
    const int64_t vector_bytes = LANES * loadable_size(dtype);
    int64_t row_bytes = product->b.row_stride * loadable_size(dtype);
    const char *b = product->b.address + rows.first * row_bytes + column * loadable_size(dtype);
    UNROLL
    for (int64_t offset = 0; offset < vectors * vector_bytes; offset += CACHE_LINE)
        look_ahead(b + offset, rows.lookahead, height);
    Vector block[STREAM_ROWS][STREAM_VECTORS];
    UNROLL
    for (int i = 0; i < height; i++, b += rows.spacing * row_bytes) {
        prefetch_nearby(b);
        UNROLL
        for (int64_t j = 0; j < vectors; j++)
            block[i][j] = vector_load_as(b + j * vector_bytes, dtype, j < vectors - 1 ? LANES : left);
    }
    const Real *a = (const Real *)product->a.address + rows.first;
    Real *out = (Real *)product->out + column;
    for (int64_t row = 0; row < product->rows;
         row++, a += product->a.row_stride, out += product->out_stride) {
        Vector sums[STREAM_VECTORS];
        prefetch_nearby(out);
        UNROLL
        for (int i = 0; i < height; i++) {
            Vector element = vector_splat(a[i * rows.spacing]);
            UNROLL
            for (int j = 0; j < vectors; j++)
                sums[j] = i == 0 ? element * block[i][j] : vector_fma(element, block[i][j], sums[j]);
        }
        UNROLL
        for (int64_t j = 0; j < vectors; j++) {
            int64_t count = j < vectors - 1 ? LANES : left;
            vector_store(out + j * LANES, vector_load(out + j * LANES, count) + sums[j], count);
        }
    }
}

INLINE void accumulate_tile(const Product *product, TileRows rows, DType dtype) {
    const int64_t width = (int64_t)STREAM_VECTORS * LANES;
    int64_t column = 0;
    // Two blocks of two vectors keep the pipelines fuller than one of three and one of one.
    int64_t whole = divide_up(product->columns, LANES) % STREAM_VECTORS == 1 && STREAM_VECTORS > 2
                        ? product->columns - width
                        : product->columns;
    for (; column + width <= whole; column += width)
        accumulate_block(product, rows, column, STREAM_ROWS, STREAM_VECTORS, LANES, dtype);
    for (; column + 2 * LANES <= product->columns; column += 2 * LANES)
        accumulate_block(product, rows, column, STREAM_ROWS, 2, LANES, dtype);
    int64_t left = product->columns - column;
    if (left > LANES)
        accumulate_block(product, rows, column, STREAM_ROWS, 2, left - LANES, dtype);
    else if (left > 0)
        accumulate_block(product, rows, column, STREAM_ROWS, 1, left, dtype);
}

INLINE void accumulate_by_rows_as(const Product *product, DType dtype) {
    int64_t tiles = product->depth / STREAM_ROWS;
    int64_t line_bytes = product->columns * loadable_size(dtype);
    int64_t step = product->b.row_stride * loadable_size(dtype);
    // Long neighbours are streams too, and their elements of a are cheaper to reach. The width of the block
    // has no say, since it depends on the threads and the order of the sums must not.
    if (!FETCHES_FAR && step < LONG_LINE) {
        Lookahead lookahead = lookahead_in_streams(tiles, line_bytes, step);
        for (int64_t tile = 0; tile < tiles; tile++)
            accumulate_tile(product, (TileRows){tile, tiles, lookahead}, dtype);
    } else {
        Lookahead lookahead = lookahead_in_tiles(STREAM_ROWS, line_bytes, step);
        if (!FETCHES_FAR && line_bytes >= LONG_LINE)
            lookahead = lookahead_in_streams(1, line_bytes, step);
        for (int64_t tile = 0; tile < tiles; tile++)
            accumulate_tile(product, (TileRows){tile * STREAM_ROWS, 1, lookahead}, dtype);
    }
    for (TileRows row = {tiles * STREAM_ROWS}; row.first < product->depth; row.first++) {
        for (int64_t column = 0; column < product->columns; column += LANES)
            accumulate_block(product, row, column, 1, 1, product->columns - column, dtype);
    }
}

static void accumulate_by_rows(const Product *given) {
    const Product product = *given;
#if REAL_BITS == 32
    if (product.b.dtype == DTYPE_F16)
        accumulate_by_rows_as(&product, DTYPE_F16);
    else if (product.b.dtype == DTYPE_BF16)
        accumulate_by_rows_as(&product, DTYPE_BF16);
    else
#endif
        accumulate_by_rows_as(&product, REAL_DTYPE);
}
