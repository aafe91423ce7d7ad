// Decodes tokens through one attention layer with a sliding KV cache, on a private cluster of two workers.
// The weights cross the wire once, and each token is one job that sends only that token.
//
//     cc decode.c $(pkg-config --cflags --libs plait) -lm -o decode && ./decode
#include <math.h>
#include <plait/plait.h>
#include <stdio.h>

enum {
    HEADS = 4,
    HEAD_SIZE = 16,
    FEATURES = HEADS * HEAD_SIZE,
    WINDOW = 8,
    TOKENS = 12,
};

// Part 0, 1 or 2 of the projection, as [HEADS, 1, HEAD_SIZE].
static plait_tensor *heads(plait_tensor *projected, int part) {
    return plait_index(plait_reshape(projected, PLAIT_INTS(3, HEADS, 1, HEAD_SIZE)), part, 0);
}

// Drops all but the latest WINDOW entries, after adding one.
static plait_tensor *remember(plait_graph *graph, plait_resident *cache, plait_tensor *entry) {
    plait_tensor *grown = plait_append_step(plait_use(graph, cache), entry, 1);
    return plait_remove_step(grown, 0, -WINDOW, 1);
}

static plait_function *prepare_layer(plait_cluster *cluster, plait_error *error) {
    static float weights[FEATURES][3 * FEATURES];
    for (int row = 0; row < FEATURES; row++) {
        for (int column = 0; column < 3 * FEATURES; column++)
            weights[row][column] = sinf((float)(row * column)) / 8;
    }
    plait_array empty = PLAIT_ARRAY(NULL, PLAIT_F32, HEADS, 0, HEAD_SIZE);
    plait_resident *keys = plait_put(cluster, empty, NULL, error);
    plait_resident *values = keys ? plait_put(cluster, empty, NULL, error) : NULL;

    // No op needs a check: if one fails, plait_prepare says why.
    plait_graph *graph = plait_graph_create();
    plait_tensor *token = plait_argument(graph, PLAIT_F32, PLAIT_INTS(FEATURES));
    plait_tensor *position = plait_argument(graph, PLAIT_I64, PLAIT_INTS(1));
    plait_tensor *w = plait_asarray(graph, PLAIT_ARRAY(weights, PLAIT_F32, FEATURES, 3 * FEATURES));
    plait_tensor *projected = plait_matmul(token, w, NULL);
    plait_tensor *q = plait_rope(heads(projected, 0), position, NULL);
    plait_tensor *k = remember(graph, keys, plait_rope(heads(projected, 1), position, NULL));
    plait_tensor *v = remember(graph, values, heads(projected, 2));
    plait_tensor *mixed = plait_attention(q, k, v, &(plait_attention_options){.causal = PLAIT_CAUSAL});
    plait_tensor *next = plait_add(token, plait_reshape(mixed, PLAIT_INTS(FEATURES)));
    plait_function *layer = values ? plait_prepare(cluster, graph, PLAIT_TENSORS(next), error) : NULL;

    // The function keeps what it needs.
    plait_graph_destroy(graph);
    plait_release(keys);
    plait_release(values);
    return layer;
}

static plait_code decode(plait_function *layer, plait_error *error) {
    float token[FEATURES] = {1, 2, 3};
    plait_array state = PLAIT_ARRAY(token, PLAIT_F32, FEATURES);
    for (int64_t position = 0; position < TOKENS; position++) {
        if (plait_call(layer, PLAIT_ARRAYS(state, PLAIT_ARRAY(&position, PLAIT_I64, 1)), &state, error) !=
            PLAIT_OK)
            return error->code;
        printf("token %2d: %9.4f %9.4f %9.4f ...\n", (int)position, token[0], token[1], token[2]);
    }
    return PLAIT_OK;
}

int main(void) {
    plait_error error;
    plait_cluster *cluster = plait_local(&(plait_local_options){.workers = 2, .device = "cpu"}, &error);
    plait_function *layer = cluster ? prepare_layer(cluster, &error) : NULL;
    bool is_done = layer && decode(layer, &error) == PLAIT_OK;
    if (!is_done)
        fprintf(stderr, "%s: %s\n", plait_code_name(error.code), error.message);
    plait_function_destroy(layer);
    plait_close(cluster);
    return is_done ? 0 : 1;
}
