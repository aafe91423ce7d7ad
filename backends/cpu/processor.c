#include "backends/cpu/processor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/numbers.h"

ShortText processor_name(void) {
    ShortText name = {"CPU"};
#ifdef __APPLE__
    size_t size = sizeof name.chars - 1;
    sysctlbyname("machdep.cpu.brand_string", name.chars, &size, NULL, 0);
#else
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return name;
    char line[256];
    // The first processor's lines end at an empty one. Arm has no model name, but a part number.
    while (fgets(line, sizeof line, file) && line[0] != '\n') {
        char value[100];
        if (sscanf(line, "model name : %99[^\n]", value) == 1)
            (void)snprintf(name.chars, sizeof name.chars, "%s", value);
        else if (sscanf(line, "CPU part : %99[^\n]", value) == 1)
            (void)snprintf(name.chars, sizeof name.chars, "Arm part %s", value);
    }
    (void)fclose(file);
#endif
    text_repair(name.chars);
    return name;
}

int64_t processor_second_cache(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    int64_t size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (size > 0)
        return clamp_i64(size, 256 << 10, 2 << 20);
#endif
    return 512 << 10;
}

bool processor_streams_quickly(void) {
#ifdef __x86_64__
    return !__builtin_cpu_is("intel") || __builtin_cpu_is("icelake-server");
#else
    return true;
#endif
}
