#include "cli/destinations.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "core/numbers.h"

static const char standard_output[] = "/dev/stdout";

static bool is_unassigned(const Plait__Output *output) {
    return !output->keep && !*output->file;
}

bool destinations_assign(Plait__Job *job, const Arguments *arguments, Error *error) {
    int wanted = 0;
    for (size_t i = 0; i < job->n_outputs; i++)
        wanted += is_unassigned(job->outputs[i]);
    int given = arguments_count(arguments, "output");
    if (wanted == 0 && arguments_has_typed(arguments, "output"))
        return FAIL(error, ERROR_INVALID, "-o cannot apply: every output already has a place to go");
    if (wanted > 0 && given != wanted && given != 1) {
        if (wanted == 1)
            return FAIL(error, ERROR_INVALID, "the result needs one file: give -o FILE once");
        return FAIL(error, ERROR_INVALID,
                    "%d outputs need a file: give -o FILE for each, or one .npz or .safetensors for all",
                    wanted);
    }
    int used = 0;
    for (size_t i = 0; i < job->n_outputs; i++) {
        if (!is_unassigned(job->outputs[i]))
            continue;
        const char *file = arguments_nth_text(arguments, "output", given == 1 ? 0 : used++);
        if (!*file)
            return FAIL(error, ERROR_INVALID, "the file name after -o is empty");
        job->outputs[i]->file = (char *)(strcmp(file, "-") == 0 ? standard_output : file);
    }
    return true;
}

// Cuts "FILE.npz:NAME" or "FILE.safetensors:NAME", and returns the name; NULL if it is not of that form.
static const char *cut_off_name(char *path) {
    static const char *const endings[] = {".npz:", ".safetensors:"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char *ending = strstr(path, endings[i]);
        if (ending) {
            char *colon = strchr(ending, ':');
            *colon = '\0';
            return colon + 1;
        }
    }
    return NULL;
}

// One spelling for a file that may not exist yet, so that two writers never race for it.
static void canonical_path(const char *path, char canonical[2 * PATH_MAX]) {
    if (realpath(path, canonical))
        return;
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(base - path), path);
    if (!realpath(folder, canonical))
        snprintf(canonical, PATH_MAX, "%s", folder);
    snprintf(canonical + strlen(canonical), PATH_MAX, "/%s", base);
}

static bool is_same_file(const char *a, const char *b) {
    char first[2 * PATH_MAX];
    char second[2 * PATH_MAX];
    canonical_path(a, first);
    canonical_path(b, second);
    return strcmp(first, second) == 0;
}

static TensorWriter *find_or_open(Destinations *destinations, const char *path, Arena *arena, Error *error) {
    for (int i = 0; i < destinations->files.count; i++) {
        const Destination *earlier = &destinations->files.items[i];
        if (!is_same_file(earlier->path, path))
            continue;
        if (tensor_writer_holds_many(earlier->writer))
            return earlier->writer;
        error_set(error, ERROR_INVALID,
                  "%s can hold only one of the outputs: give a file for each, or an .npz or .safetensors",
                  path);
        return NULL;
    }
    Destination added = {path, tensor_writer_open(path, error)};
    if (!added.writer)
        return NULL;
    LIST_APPEND(arena, &destinations->files, added);
    if (!arena->failed)
        return added.writer;
    tensor_writer_destroy(added.writer);
    error_set(error, ERROR_OUT_OF_MEMORY, "out of host memory");
    return NULL;
}

bool destinations_open(Destinations *destinations, Plait__Job *job, Arena *arena, Error *error) {
    destinations->sinks = ARENA_NEW(arena, Sink, job->n_outputs);
    for (size_t i = 0; i < job->n_outputs; i++) {
        Plait__Output *output = job->outputs[i];
        if (output->keep)
            continue;
        char *path = arena_copy_text(arena, output->file);
        if (arena->failed)
            return FAIL_NO_MEMORY(error);
        output->file = (char *)protobuf_c_empty_string;
        const char *name = cut_off_name(path);
        Sink *sink = &destinations->sinks[i];
        *sink = (Sink){.writer = find_or_open(destinations, path, arena, error),
                       .name = name ? name : output->name};
        if (!sink->writer)
            return false;
        output->packed = tensor_writer_holds_quantized(sink->writer);
        for (const Sink *earlier = destinations->sinks; earlier < sink; earlier++) {
            if (earlier->writer == sink->writer && strcmp(earlier->name, sink->name) == 0)
                return FAIL(error, ERROR_INVALID, "%s would hold two tensors named '%s'", path, sink->name);
        }
    }
    return true;
}

bool destinations_use_stdout(const Destinations *destinations) {
    for (int i = 0; i < destinations->files.count; i++) {
        if (strcmp(destinations->files.items[i].path, standard_output) == 0)
            return true;
    }
    return false;
}

static bool is_widened(const Destinations *destinations, const TensorWriter *writer,
                       const Plait__Result *result) {
    for (size_t i = 0; i < result->n_outputs; i++) {
        if (destinations->sinks[i].writer == writer &&
            tensor_writer_widens(writer, (DType)result->outputs[i]->dtype))
            return true;
    }
    return false;
}

bool destinations_commit(Destinations *destinations, const Plait__Result *result, Error *error) {
    for (int i = 0; i < destinations->files.count; i++) {
        const Destination *file = &destinations->files.items[i];
        if (!tensor_writer_commit(file->writer, error))
            return false;
        if (is_widened(destinations, file->writer, result))
            log_line(LOG_WARNING,
                     "%s: NumPy has no bf16, so it holds the same values as f32; .safetensors keeps bf16",
                     file->path);
    }
    return true;
}

void destinations_release(Destinations *destinations) {
    for (int i = 0; i < destinations->files.count; i++)
        tensor_writer_destroy(destinations->files.items[i].writer);
    *destinations = (Destinations){0};
}
