// plait devices: what workers could use on this machine.
#include <stdio.h>
#include <string.h>

#include "backends/devices.h"
#include "cli/command.h"
#include "cli/listing.h"

typedef struct {
    Listing table;
    json_t *devices;
    Listing absent; // why each other kind has none
} Survey;

static void describe(Survey *survey, const char *device, Backend *backend) {
    const Capabilities *capabilities = &backend->capabilities;
    MemoryFigures memory = backend->functions->memory(backend);
    json_t *dtypes = json_array();
    for (DType dtype = DTYPE_F64; dtype < DTYPE_COUNT; dtype++) {
        if (capabilities->dtypes & (1U << dtype))
            json_array_append_new(dtypes, json_string(dtype_name(dtype)));
    }
    json_array_append_new(survey->devices,
                          json_pack("{ss ss ss si sI sI so}", "device", device, "backend",
                                    capabilities->backend, "name", capabilities->name, "threads",
                                    capabilities->threads, "memory_total", (json_int_t)memory.total,
                                    "memory_free", (json_int_t)memory.free, "dtypes", dtypes));
    listing_add(&survey->table, "%s\t%d\t%s\t%s\t%s", device, capabilities->threads,
                bytes_text(memory.free).chars, bytes_text(memory.total).chars, capabilities->name);
}

static void survey_kind(Survey *survey, const char *kind) {
    Error error;
    int count = device_count(kind, &error);
    if (count == 0)
        listing_add(&survey->absent, "no %s: %s", kind, error.message);
    for (int index = 0; index < count; index++) {
        char device[32];
        if (strcmp(kind, "cpu") == 0)
            snprintf(device, sizeof device, "%s", kind);
        else
            snprintf(device, sizeof device, "%s:%d", kind, index);
        Backend *backend = device_open(device, 0, 0, &error);
        if (backend)
            describe(survey, device, backend);
        else
            listing_add(&survey->absent, "no %s: %s", device, error.message);
        backend_close(backend);
    }
}

static ExitStatus run(const Arguments *arguments, Launcher *launcher) {
    (void)launcher;
    Arena arena = {0};
    Survey survey = {{&arena}, json_array(), {&arena}};
    listing_add(&survey.table, "DEVICE\tTHREADS\tFREE\tTOTAL\tNAME");
    listing_add(&survey.absent, "%s", "");
    for (int i = 0; i < DEVICE_KIND_COUNT; i++)
        survey_kind(&survey, device_kinds[i]);
    Error error;
    bool done = arguments_find(arguments, "json")
                    ? json_print_take(json_incref(survey.devices), &error)
                    : listing_print(&survey.table, &error) && listing_print(&survey.absent, &error);
    json_decref(survey.devices);
    arena_release(&arena);
    return done ? STATUS_DONE : command_fail(&error);
}

const Command devices_command = {
    .name = "devices",
    .summary = "list this machine's devices",
    .usage = "[options]",
    .details = "Also says why each other kind is missing. 'plait status' lists the devices of a cluster.\n",
    .examples = "  plait devices\n"
                "  plait devices --json\n",
    .tables = {listing_options},
    .run = run,
};
