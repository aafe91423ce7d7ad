#include "client/attributes.h"

// An attribute and the messages within it.
typedef struct {
    Plait__Attribute value;
    Plait__Integers integers;
} AttributeParts;

static void write_attribute(const Setting *setting, AttributeParts *parts) {
    Plait__Attribute *value = &parts->value;
    plait__attribute__init(value);
    switch (setting->type) {
    case SETTING_INTEGER:
        value->value_case = PLAIT__ATTRIBUTE__VALUE_INTEGER;
        value->integer = setting->integer;
        break;
    case SETTING_NUMBER:
        value->value_case = PLAIT__ATTRIBUTE__VALUE_NUMBER;
        value->number = setting->number;
        break;
    case SETTING_FLAG:
        value->value_case = PLAIT__ATTRIBUTE__VALUE_FLAG;
        value->flag = setting->integer != 0;
        break;
    case SETTING_TEXT:
        value->value_case = PLAIT__ATTRIBUTE__VALUE_TEXT;
        value->text = (char *)setting->text;
        break;
    case SETTING_INTEGERS:
        plait__integers__init(&parts->integers);
        parts->integers.values = (int64_t *)setting->integers;
        parts->integers.n_values = setting->integer_count;
        value->value_case = PLAIT__ATTRIBUTE__VALUE_INTEGERS;
        value->integers = &parts->integers;
        break;
    }
}

void attributes_write(Arena *arena, Plait__Node *node, const Setting *settings, int count) {
    node->attributes = wire_new_messages(arena, &plait__node__attributes_entry__descriptor, count);
    AttributeParts *parts = ARENA_NEW(arena, AttributeParts, count);
    if (arena->failed)
        return;
    for (int i = 0; i < count; i++) {
        write_attribute(&settings[i], &parts[i]);
        node->attributes[i]->key = (char *)settings[i].name;
        node->attributes[i]->value = &parts[i].value;
    }
    node->n_attributes = (size_t)count;
}
