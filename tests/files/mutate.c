// mutate FILE SCRATCH COUNT: reads that many seeded mutations of a small file, and prints how many were read
// and how many refused.
//
// Every other one comes through a pipe, and so lies on the heap, where AddressSanitizer sees a read past its
// end.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/numbers.h"
#include "files/files.h"

enum {
    SIZE_LIMIT = 4096, // fits any pipe
    INSERTION_LIMIT = 32,
};

typedef struct {
    unsigned char bytes[SIZE_LIMIT];
    size_t size;
} Sample;

static size_t draw(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % bound;
}

static void overwrite(unsigned char *place, const char *word) {
    for (; *word; word++)
        *place++ = (unsigned char)*word;
}

static void mutate(Sample *sample, uint64_t *state) {
    static const char *const words[] = {
        "0",
        "9",
        "-",
        ",",
        "[",
        "]",
        "(",
        ")",
        "{",
        "}",
        "\"",
        "'",
        "1,1,1,1,1,1,1,1,",
        "4294967296",
        "9223372036854775807",
        "\xff\xff\xff\xff",
    };
    if (sample->size == 0)
        return;
    size_t position = draw(state, sample->size);
    unsigned char *place = sample->bytes + position;
    const char *word = words[draw(state, COUNT_OF(words))];
    size_t size = strlen(word);
    size_t kind = draw(state, 8);
    if (kind == 0) {
        sample->size = position;
    } else if (kind == 1 && sample->size + INSERTION_LIMIT < SIZE_LIMIT) {
        memmove(place + size, place, sample->size - position);
        overwrite(place, word);
        sample->size += size;
    } else if (kind <= 4 && position + size <= sample->size) {
        overwrite(place, word);
    } else {
        *place ^= (unsigned char)(1U << draw(state, 8));
    }
}

// Reads every byte of every tensor.
static bool read_all(const char *path, Error *error) {
    TensorFile *file = tensor_file_open(path, error);
    bool is_read = file != NULL;
    for (int i = 0; file && i < tensor_file_count(file); i++) {
        Array array;
        if (!tensor_file_read(file, i, &array, error)) {
            is_read = false;
            continue;
        }
        TensorType type = array_type(&array);
        Array copy = array_dense(type.dtype, &type.shape, malloc((size_t)tensor_type_bytes(&type) + 1));
        array_copy(&copy, &array);
        free(copy.data);
    }
    tensor_file_close(file);
    return is_read;
}

// Exits if the error does not name the file.
static bool try_sample(const Sample *sample, const char *scratch, bool through_pipe) {
    char pipe_path[32];
    int ends[2] = {-1, -1};
    FILE *stream = through_pipe && pipe(ends) == 0 ? fdopen(ends[1], "wb") : fopen(scratch, "wb");
    if (!stream || fwrite(sample->bytes, 1, sample->size, stream) != sample->size || fclose(stream) != 0)
        exit(2);
    snprintf(pipe_path, sizeof pipe_path, "/dev/fd/%d", ends[0]);
    const char *path = ends[0] >= 0 ? pipe_path : scratch;
    Error error = {0};
    bool is_read = read_all(path, &error);
    if (!is_read && (error.code == ERROR_NONE || !strstr(error.message, path))) {
        fprintf(stderr, "a poor error: %s\n", error.message);
        exit(1);
    }
    if (ends[0] >= 0)
        close(ends[0]);
    return is_read;
}

int main(int argc, char **argv) {
    FILE *stream = argc == 4 ? fopen(argv[1], "rb") : NULL;
    if (!stream)
        return 2;
    Sample original;
    original.size = fread(original.bytes, 1, SIZE_LIMIT, stream);
    fclose(stream);
    if (original.size == SIZE_LIMIT)
        return 2;
    long count = strtol(argv[3], NULL, 10);
    long accepted = 0;
    uint64_t state = 1;
    for (long trial = 0; trial < count; trial++) {
        Sample sample = original;
        for (size_t changes = 1 + draw(&state, 3); changes > 0; changes--)
            mutate(&sample, &state);
        accepted += try_sample(&sample, argv[2], trial % 2 == 0);
    }
    printf("%ld %ld\n", accepted, count - accepted);
    return 0;
}
