#include "plan/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/numbers.h"

enum {
    LINE_SIZE = 1024
};

void explain_line(Draft *draft, const char *format, ...) {
    if (!draft->request->explain)
        return;
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (const char *letter = line; *letter; letter++)
        LIST_APPEND(&draft->scratch, &draft->explanation, *letter);
    char end = '\n';
    LIST_APPEND(&draft->scratch, &draft->explanation, end);
}

void explain_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards,
                  double seconds) {
    if (!draft->request->explain)
        return;
    char inputs[LINE_SIZE / 2] = "";
    for (int i = 0, used = 0; i < node->input_count && used < (int)sizeof inputs; i++) {
        if (port_is_present(&node->inputs[i]))
            used += snprintf(inputs + used, sizeof inputs - (size_t)used, "%s%s", used ? ", " : "",
                             tensor_type_text(&node->inputs[i].type).chars);
    }
    explain_line(draft, "%s(%s) -> %s", node->op->name, inputs,
                 tensor_type_text(&node->outputs[0].type).chars);
    ShortText time = seconds_text(seconds);
    if (shards->count == 1) {
        explain_line(draft, "  whole on worker %d, about %s", shards->items[0].worker, time.chars);
    } else if (choice->kind == CHOICE_REPLICATED) {
        explain_line(draft, "  whole on each of %d workers, about %s", shards->count, time.chars);
    } else {
        const char *label = node->labels[choice->label].name;
        explain_line(draft, "  split %s over %d workers, about %s", label, shards->count, time.chars);
        for (int i = 0; i < shards->count; i++) {
            const Need *shard = &shards->items[i];
            explain_line(draft, "    worker %d: %s %lld:%lld", shard->worker, label,
                         (long long)shard->box.start[choice->label],
                         (long long)box_stop(&shard->box, choice->label));
        }
    }
}

void explain_finish(Draft *draft) {
    if (!draft->request->explain)
        return;
    Plan *plan = draft->plan;
    int64_t peak = 0;
    for (int worker = 0; worker < plan->worker_count; worker++)
        peak = max_i64(peak, program_new_bytes(&plan->programs[worker]));
    explain_line(draft, "total: %d of %d workers, about %s", plan->computing_workers, plan->worker_count,
                 seconds_text(plan->seconds).chars);
    explain_line(draft, "  %s to the workers, %s between them, at most %s of new memory on each",
                 bytes_text(plan->bytes_to_workers).chars, bytes_text(plan->bytes_between_workers).chars,
                 bytes_text(peak).chars);
    char end = '\0';
    LIST_APPEND(&draft->scratch, &draft->explanation, end);
    plan->explanation = arena_copy(&plan->arena, draft->explanation.items, (size_t)draft->explanation.count);
}
