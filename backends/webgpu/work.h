// Work for one shader, and how it is cut until every operand fits a binding.
#pragma once

#include "backends/webgpu/batch.h"

typedef struct Work Work;
typedef bool WorkFunction(Gpu *gpu, const Work *work, Error *error);

// Labels that are not letters.
enum {
    LABEL_MERGED = '*', // the results of its pieces must be combined
    LABEL_WHOLE =
        '.', // cannot be cut; an operand that is spread too widely along it goes through a dense copy
};

typedef struct {
    // By operand, a label for each axis. Axes with the same letter are cut together, into independent pieces.
    const char *labels[OPERAND_COUNT];
    WorkFunction *dispatch;   // for work whose operands all fit
    WorkFunction *cut_merged; // for work that must be cut along LABEL_MERGED
} Method;

struct Work {
    const Method *method;
    const Kernel *kernel; // for its parameters
    Operand operands[OPERAND_COUNT];
    // How many positions of its label one index covers, such as a key head's query heads; 0 stands for 1.
    int64_t units[OPERAND_COUNT][LAUNCH_RANK];
    int64_t starts[OPERAND_COUNT][LAUNCH_RANK]; // where this piece lies in the work that it was cut from
    const void *context;                        // the method's own
};

// Work with the kernel's outputs as OUT and EXTRA, and its inputs from FIRST_INPUT.
Work work_of_kernel(const Method *method, const Kernel *kernel);

MUST_CHECK bool work_run(Gpu *gpu, const Work *work, Error *error);

// The length of a label, rounded up to whole units if every operand has some.
int64_t work_length(const Work *work, char label);

// Keeps part of a label. The start is a multiple of its units.
void work_narrow(Work *work, char label, int64_t start, int64_t length);

// The label must be one that can be cut: longer than one position, and than its units.
void work_halve(const Work *work, char label, Work halves[2]);

static inline const int64_t *operand_dims(const Operand *operand) {
    return operand->layout.shape.dims;
}

// The operand's shape with another last axis.
Shape shape_with_columns(const Operand *operand, int64_t columns);

// Some of an operand's last axis.
Operand operand_columns(const Operand *operand, int64_t start, int64_t count);
