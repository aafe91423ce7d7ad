#include "core/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

bool executable_path(char *path, size_t size, Error *error) {
    char link[PATH_MAX] = "/proc/self/exe";
#ifdef __APPLE__
    uint32_t link_size = sizeof link;
    _NSGetExecutablePath(link, &link_size);
#endif
    char resolved[PATH_MAX];
    if (!realpath(link, resolved))
        return FAIL_ERRNO(error, "cannot find this executable");
    snprintf(path, size, "%s", resolved);
    return true;
}

static bool module_path(const char *name, char *path, size_t size, Error *error) {
    const char *folder = getenv("PLAIT_MODULE_PATH");
    if (folder) {
        snprintf(path, size, "%s/libplait_%s.so", folder, name);
        return true;
    }
    if (!executable_path(path, size, error))
        return false;
    size_t folder_length = (size_t)(strrchr(path, '/') - path);
    snprintf(path + folder_length, size - folder_length, "/../lib/plait/libplait_%s.so", name);
    return true;
}

void *module_symbol(const char *name, const char *symbol, Error *error) {
    char path[PATH_MAX];
    if (!module_path(name, path, sizeof path, error))
        return NULL;
    if (access(path, F_OK) != 0) {
        error_set(error, ERROR_UNSUPPORTED, "this build of plait has no %s module (%s)", name, path);
        return NULL;
    }
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *address = module ? dlsym(module, symbol) : NULL;
    if (!address)
        error_set(error, ERROR_UNAVAILABLE, "cannot load the %s module: %s", name, dlerror());
    return address;
}
