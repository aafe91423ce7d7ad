#include "core/metrics.h"

#include <inttypes.h>

#include "core/text.h"

enum {
    LABEL_SIZE = 1024
};

static const double bounds[HISTOGRAM_BOUNDS] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01,
                                                0.025,  0.05,    0.1,    0.25,  0.5,    1,     2.5,
                                                5,      10,      25,     50,    100};

void histogram_add(Histogram *histogram, double seconds) {
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += seconds;
}

void metrics_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_sample(FILE *out, const char *name, const char *const *labels, double value) {
    fputs(name, out);
    char quoted[LABEL_SIZE];
    for (int i = 0; labels && labels[i]; i += 2)
        fprintf(out, "%c%s=%s", i == 0 ? '{' : ',', labels[i],
                text_quote(labels[i + 1], quoted, sizeof quoted));
    fprintf(out, "%s %.16g\n", labels ? "}" : "", value);
}

void metrics_counter(FILE *out, const char *name, const char *help, double value) {
    metrics_heading(out, name, "counter", help);
    metrics_sample(out, name, NULL, value);
}

void metrics_gauge(FILE *out, const char *name, const char *help, double value) {
    metrics_heading(out, name, "gauge", help);
    metrics_sample(out, name, NULL, value);
}

void metrics_histogram(FILE *out, const char *name, const char *help, const Histogram *histogram) {
    metrics_heading(out, name, "histogram", help);
    uint64_t count = 0;
    for (int bucket = 0; bucket < HISTOGRAM_BOUNDS; bucket++) {
        count += histogram->counts[bucket];
        fprintf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bounds[bucket], count);
    }
    count += histogram->counts[HISTOGRAM_BOUNDS];
    fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    fprintf(out, "%s_sum %.16g\n%s_count %" PRIu64 "\n", name, histogram->sum, name, count);
}
