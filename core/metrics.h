// Writes metrics in Prometheus's text format. The samples of a family follow its heading.
#pragma once

#include <stdint.h>
#include <stdio.h>

enum {
    HISTOGRAM_BOUNDS = 19
};

// Of durations from 100 microseconds to 100 seconds. Zeroed at first.
typedef struct {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; // the last is beyond every bound
    double sum;
} Histogram;

void histogram_add(Histogram *histogram, double seconds);

// `type` is "counter" or "gauge".
void metrics_heading(FILE *out, const char *name, const char *type, const char *help);

// `labels` are pairs of a name and a value, which may be any bytes, and then NULL. NULL for none.
void metrics_sample(FILE *out, const char *name, const char *const *labels, double value);

// Whole families.
void metrics_counter(FILE *out, const char *name, const char *help, double value);
void metrics_gauge(FILE *out, const char *name, const char *help, double value);
void metrics_histogram(FILE *out, const char *name, const char *help, const Histogram *histogram);
