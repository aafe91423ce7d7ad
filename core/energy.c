#include "core/energy.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char chars[64];
} Line;

// False, with errno, if there is none.
static bool read_line(const char *folder, int zone, const char *name, Line *line) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/intel-rapl:%d/%s", folder, zone, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_line = fgets(line->chars, sizeof line->chars, file) != NULL;
    fclose(file);
    errno = EIO;
    return has_line;
}

bool energy_read(EnergyReading *reading, Error *error) {
    const char *given = getenv("PLAIT_POWERCAP");
    const char *folder = given && *given ? given : "/sys/class/powercap";
    *reading = (EnergyReading){0};
    bool has_counter = false;
    for (int zone = 0; zone < ENERGY_MAX_PACKAGES; zone++) {
        Line name;
        Line count;
        Line range;
        // Other zones, such as the whole platform's, include the packages.
        if (!read_line(folder, zone, "name", &name) || strncmp(name.chars, "package", strlen("package")) != 0)
            continue;
        if (!read_line(folder, zone, "energy_uj", &count) ||
            !read_line(folder, zone, "max_energy_range_uj", &range))
            return FAIL(error, ERROR_UNSUPPORTED, "the energy counter in %s/intel-rapl:%d cannot be read: %s",
                        folder, zone, strerror(errno));
        reading->microjoules[zone] = strtoll(count.chars, NULL, 10);
        reading->range[zone] = strtoll(range.chars, NULL, 10);
        has_counter = true;
    }
    return has_counter ||
           FAIL(error, ERROR_UNSUPPORTED, "this machine has no energy counter (RAPL) in %s", folder);
}

double energy_joules_between(const EnergyReading *before, const EnergyReading *after) {
    double microjoules = 0;
    for (int zone = 0; zone < ENERGY_MAX_PACKAGES; zone++) {
        double used = (double)after->microjoules[zone] - (double)before->microjoules[zone];
        microjoules += used < 0 ? used + (double)after->range[zone] : used;
    }
    return microjoules / 1e6;
}
