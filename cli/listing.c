#include "cli/listing.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/fields.h"
#include "core/numbers.h"

enum {
    COLUMN_LIMIT = 16
};

void listing_add(Listing *listing, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *row = arena_copy_text(listing->arena, text);
    LIST_APPEND(listing->arena, &listing->rows, row);
}

// In characters, not in bytes of UTF-8.
static int cell_width(const char *cell) {
    int width = 0;
    for (; *cell && *cell != '\t'; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

bool listing_print(const Listing *listing, Error *error) {
    if (listing->arena->failed)
        return FAIL_NO_MEMORY(error);
    int widths[COLUMN_LIMIT] = {0};
    for (int row = 0; row < listing->rows.count; row++) {
        const char *cell = listing->rows.items[row];
        for (int column = 0; column < COLUMN_LIMIT && strchr(cell, '\t'); column++) {
            widths[column] = (int)max_i64(widths[column], cell_width(cell));
            cell = strchr(cell, '\t') + 1;
        }
    }
    for (int row = 0; row < listing->rows.count; row++) {
        const char *cell = listing->rows.items[row];
        for (int column = 0; column < COLUMN_LIMIT && strchr(cell, '\t'); column++) {
            int length = (int)strcspn(cell, "\t");
            printf("%.*s%*s", length, cell, widths[column] - cell_width(cell) + 2, "");
            cell += length + 1;
        }
        puts(cell);
    }
    return true;
}

// The types that reports and statuses use; any other shows as null.
static json_t *json_from_value(const ProtobufCFieldDescriptor *field, const void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return json_integer(*(const int64_t *)value);
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(*(const uint32_t *)value);
    case PROTOBUF_C_TYPE_DOUBLE:
        return isfinite(*(const double *)value) ? json_real(*(const double *)value) : json_null();
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)value);
    case PROTOBUF_C_TYPE_STRING:
        return **(const char *const *)value ? json_string(*(const char *const *)value) : json_null();
    case PROTOBUF_C_TYPE_MESSAGE: {
        const ProtobufCMessage *message = *(const ProtobufCMessage *const *)value;
        return message ? json_from_message(message) : json_null();
    }
    default:
        return json_null();
    }
}

static json_t *json_from_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return json_from_value(field, field_value(message, field));
    const char *items = *(const char **)field_value(message, field);
    json_t *all = field_is_map(field) ? json_object() : json_array();
    for (size_t i = 0; i < *(const size_t *)field_quantifier(message, field); i++) {
        json_t *item = json_from_value(field, items + i * field_value_size(field));
        if (field_is_map(field))
            json_object_set(all, json_string_value(json_object_get(item, "key")),
                            json_object_get(item, "value"));
        else
            json_array_append(all, item);
        json_decref(item);
    }
    return all;
}

json_t *json_from_message(const ProtobufCMessage *message) {
    json_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        json_object_set_new(object, field->name, json_from_field(message, field));
    }
    return object;
}

static bool print_take(json_t *value, size_t indent, Error *error) {
    if (!value)
        return FAIL_NO_MEMORY(error);
    json_dumpf(value, stdout, JSON_INDENT(indent) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(value);
    return true;
}

bool json_print_take(json_t *value, Error *error) {
    return print_take(value, 2, error);
}

bool json_print_line_take(json_t *value, Error *error) {
    return print_take(value, 0, error);
}
