// A hash table from byte strings to pointers. A zeroed Table is empty. Keys are borrowed: each must live as
// long as its entry, as it does when it is a field of the value.
#pragma once

#include <stddef.h>

#include "core/error.h"

typedef struct {
    const void *key; // NULL in a free entry
    size_t key_size;
    void *value;
} TableEntry;

typedef struct {
    TableEntry *entries;
    size_t capacity;
    size_t count;
} Table;

// NULL if the key is absent.
void *table_get(const Table *table, const void *key, size_t key_size);

// Makes room, so that adding that many more cannot fail. False if out of memory.
MUST_CHECK bool table_reserve(Table *table, size_t more);

// Adds or replaces. False if out of memory; replacing never fails.
MUST_CHECK bool table_put(Table *table, const void *key, size_t key_size, void *value);

// Returns the value removed, or NULL.
void *table_remove(Table *table, const void *key, size_t key_size);

// Gives each value once, from a cursor that starts at 0, then NULL. A change of the table meanwhile is safe,
// but may hide entries from the walk.
void *table_next(const Table *table, size_t *cursor);

void table_release(Table *table);
