// An .npz file is a zip archive of .npy files. Those that are stored are used where they lie in the mapping.
#include <stdlib.h>
#include <string.h>
#include <zip.h>
#include <zlib.h>

#include "core/host.h"
#include "files/npy.h"
#include "files/reader.h"

// libzip reads the mapping through this, because it has no other way to tell where a member's data lies.
struct Archive {
    zip_t *zip;
    const Mapping *mapping;
    zip_uint64_t position;
    zip_error_t failure;
};

static zip_int64_t serve_bytes(void *state, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    Archive *archive = state;
    const Mapping *mapping = archive->mapping;
    switch (command) {
    case ZIP_SOURCE_OPEN:
        archive->position = 0;
        return 0;
    case ZIP_SOURCE_READ:
        if (size > mapping->size - archive->position)
            size = mapping->size - archive->position;
        memcpy(data, mapping->bytes + archive->position, size);
        archive->position += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_SEEK: {
        zip_int64_t position =
            zip_source_seek_compute_offset(archive->position, mapping->size, data, size, &archive->failure);
        if (position < 0)
            return -1;
        archive->position = (zip_uint64_t)position;
        return 0;
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT: {
        zip_stat_t *status = data;
        zip_stat_init(status);
        status->valid = ZIP_STAT_SIZE;
        status->size = mapping->size;
        return sizeof *status;
    }
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&archive->failure, data, size);
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
        return 0;
    }
}

// The data of a stored member, or NULL if it is not there as listed.
static uint8_t *locate(Archive *archive, zip_file_t *member, const zip_stat_t *status) {
    uint8_t first_byte = 0;
    if (zip_fread(member, &first_byte, 1) != 1)
        return NULL;
    zip_uint64_t start = archive->position - 1;
    if (status->size > archive->mapping->size - start)
        return NULL;
    uint8_t *bytes = archive->mapping->bytes + start;
    return crc32_z(0, bytes, status->size) == status->crc ? bytes : NULL;
}

static bool inflate_member(zip_file_t *member, zip_uint64_t size, Entry *entry, Error *error) {
    entry->inflated = size < (uint64_t)host_memory().total ? malloc(size + 1) : NULL;
    if (!entry->inflated)
        return FAIL(error, ERROR_OUT_OF_MEMORY, "there is no memory to inflate its %llu bytes",
                    (unsigned long long)size);
    // Reading on to the end makes libzip compare the checksum.
    zip_uint64_t done = 0;
    zip_int64_t count = 0;
    while (done <= size && (count = zip_fread(member, (char *)entry->inflated + done, size + 1 - done)) > 0)
        done += (zip_uint64_t)count;
    if (count < 0)
        return FAIL(error, ERROR_INVALID, "it is damaged: %s", zip_file_strerror(member));
    return done == size || FAIL(error, ERROR_INVALID, "it is damaged: its size is not as listed");
}

static bool parse_member(Archive *archive, zip_file_t *member, const zip_stat_t *status, Entry *entry,
                         Error *error) {
    if (status->comp_method != ZIP_CM_STORE)
        return inflate_member(member, status->size, entry, error) &&
               npy_parse(entry->inflated, status->size, &entry->array, error);
    uint8_t *bytes = locate(archive, member, status);
    if (!bytes)
        return FAIL(error, ERROR_INVALID, "it is damaged: its checksum is not as listed");
    return npy_parse(bytes, status->size, &entry->array, error);
}

static bool read_member(TensorFile *file, Entry *entry, Error *error) {
    zip_t *zip = file->archive->zip;
    zip_stat_t status;
    zip_file_t *member =
        zip_stat_index(zip, entry->member, 0, &status) == 0 ? zip_fopen_index(zip, entry->member, 0) : NULL;
    if (!member)
        return FAIL(error, ERROR_INVALID, "cannot read it: %s", zip_strerror(zip));
    bool is_read = parse_member(file->archive, member, &status, entry, error);
    zip_fclose(member);
    if (!is_read) {
        free(entry->inflated);
        entry->inflated = NULL;
    }
    return is_read;
}

static bool open_archive(TensorFile *file, Error *error) {
    Archive *archive = ARENA_NEW(&file->arena, Archive, 1);
    if (!archive)
        return FAIL_NO_MEMORY(error);
    archive->mapping = &file->mapping;
    zip_error_init(&archive->failure);
    file->archive = archive;
    zip_error_t failure;
    zip_error_init(&failure);
    zip_source_t *source = zip_source_function_create(serve_bytes, archive, &failure);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &failure) : NULL;
    if (!archive->zip) {
        error_set(error, ERROR_INVALID, "it is a truncated or damaged .npz archive (%s)",
                  zip_error_strerror(&failure));
        zip_source_free(source);
    }
    zip_error_fini(&failure);
    return archive->zip != NULL;
}

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

bool npz_open(TensorFile *file, Error *error) {
    if (!open_archive(file, error))
        return false;
    file->read_entry = read_member;
    zip_int64_t members = zip_get_num_entries(file->archive->zip, 0);
    for (zip_int64_t i = 0; i < members; i++) {
        const char *member = zip_get_name(file->archive->zip, (zip_uint64_t)i, 0);
        if (member && ends_with(member, "data.pkl"))
            return refuse_pickle("a PyTorch checkpoint, which is a pickle", error);
        if (!member || !ends_with(member, ".npy"))
            continue;
        char *name = arena_copy_text(&file->arena, member);
        if (!name)
            return FAIL_NO_MEMORY(error);
        name[strlen(name) - strlen(".npy")] = '\0';
        Entry entry = {name, .member = (uint64_t)i};
        LIST_APPEND(&file->arena, &file->entries, entry);
    }
    if (members > 0 && file->entries.count == 0)
        return FAIL(error, ERROR_UNSUPPORTED, "it is a zip archive without .npy files; " ACCEPTED_FORMATS);
    return true;
}

void archive_close(Archive *archive) {
    if (!archive)
        return;
    zip_discard(archive->zip);
    zip_error_fini(&archive->failure);
}
