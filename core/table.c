#include "core/table.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static size_t home_of(const Table *table, const void *key, size_t key_size) {
    const unsigned char *bytes = key;
    uint64_t hash = 0xcbf29ce484222325U; // FNV-1a
    for (size_t i = 0; i < key_size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3U;
    return (size_t)(hash ^ hash >> 32) & (table->capacity - 1);
}

// The key's entry, or the free one where it belongs.
static TableEntry *probe(const Table *table, const void *key, size_t key_size) {
    for (size_t i = home_of(table, key, key_size);; i = (i + 1) & (table->capacity - 1)) {
        TableEntry *entry = &table->entries[i];
        if (!entry->key || (entry->key_size == key_size && memcmp(entry->key, key, key_size) == 0))
            return entry;
    }
}

static bool grow(Table *table) {
    Table larger = {.capacity = table->capacity ? 2 * table->capacity : 16, .count = table->count};
    larger.entries = calloc(larger.capacity, sizeof(TableEntry));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const TableEntry *entry = &table->entries[i];
        if (entry->key)
            *probe(&larger, entry->key, entry->key_size) = *entry;
    }
    free(table->entries);
    *table = larger;
    return true;
}

void *table_get(const Table *table, const void *key, size_t key_size) {
    return table->count ? probe(table, key, key_size)->value : NULL;
}

bool table_reserve(Table *table, size_t more) {
    while (2 * (table->count + more) > table->capacity) {
        if (!grow(table))
            return false;
    }
    return true;
}

bool table_put(Table *table, const void *key, size_t key_size, void *value) {
    if (table->count == 0 || !probe(table, key, key_size)->key) {
        if (!table_reserve(table, 1))
            return false;
        table->count++;
    }
    *probe(table, key, key_size) = (TableEntry){key, key_size, value};
    return true;
}

void *table_remove(Table *table, const void *key, size_t key_size) {
    TableEntry *entry = table->count ? probe(table, key, key_size) : NULL;
    if (!entry || !entry->key)
        return NULL;
    void *value = entry->value;
    *entry = (TableEntry){0};
    table->count--;
    // Entries that probed past this one are placed again, so that no search ends early at the gap.
    size_t mask = table->capacity - 1;
    for (size_t i = ((size_t)(entry - table->entries) + 1) & mask; table->entries[i].key;
         i = (i + 1) & mask) {
        TableEntry moved = table->entries[i];
        table->entries[i] = (TableEntry){0};
        *probe(table, moved.key, moved.key_size) = moved;
    }
    return value;
}

void *table_next(const Table *table, size_t *cursor) {
    while (*cursor < table->capacity) {
        const TableEntry *entry = &table->entries[(*cursor)++];
        if (entry->key)
            return entry->value;
    }
    return NULL;
}

void table_release(Table *table) {
    free(table->entries);
    *table = (Table){0};
}
