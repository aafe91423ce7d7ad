#include "plan/explain.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/numbers.h"

enum {
    LINE_SIZE = 1024,
    LISTED_SHARDS = 16
};

void explain_line(Plan *plan, const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    line[length + 1] = '\0';
    if (plan->explanation.count > 0)
        plan->explanation.count--; // its terminator
    for (size_t i = 0; i < length + 2; i++)
        LIST_APPEND(&plan->arena, &plan->explanation, line[i]);
}

static void explain_signature(Plan *plan, const Node *node) {
    char inputs[LINE_SIZE / 2] = "";
    for (int i = 0, used = 0; i < node->input_count && used < (int)sizeof inputs; i++) {
        if (port_is_present(&node->inputs[i]))
            used += snprintf(inputs + used, sizeof inputs - (size_t)used, "%s%s", used ? ", " : "",
                             tensor_type_text(&node->inputs[i].type).chars);
    }
    explain_line(plan, "%s(%s) -> %s", node->op->name, inputs,
                 tensor_type_text(&node->outputs[0].type).chars);
}

static ShortText choice_text(const Node *node, const Choice *choice) {
    ShortText text;
    const char *label = node->labels[choice->label].name;
    if (choice->kind == CHOICE_SINGLE)
        snprintf(text.chars, sizeof text.chars, "whole on worker %d", choice->worker);
    else if (choice->kind == CHOICE_REPLICATED)
        snprintf(text.chars, sizeof text.chars, "whole on each worker");
    else if (choice->kind == CHOICE_GRID)
        snprintf(text.chars, sizeof text.chars, "split %s by %s in a grid of %d rows", label,
                 node->labels[choice->second_label].name, choice->rows);
    else
        snprintf(text.chars, sizeof text.chars, "split %s", choice->kind == CHOICE_RING ? "ring" : label);
    return text;
}

static ShortText range_text(const Node *node, const Box *box, int label) {
    ShortText text;
    snprintf(text.chars, sizeof text.chars, "%s %lld:%lld", node->labels[label].name,
             (long long)box->start[label], (long long)box_stop(box, label));
    return text;
}

static void explain_shards(Plan *plan, const Node *node, const Choice *choice, const NeedList *shards) {
    for (int i = 0; i < shards->count && i < LISTED_SHARDS; i++) {
        const Need *shard = &shards->items[i];
        ShortText range = range_text(node, &shard->box, choice->label);
        if (choice->kind == CHOICE_GRID)
            explain_line(plan, "    worker %d: %s, %s", shard->worker, range.chars,
                         range_text(node, &shard->box, choice->second_label).chars);
        else
            explain_line(plan, "    worker %d: %s", shard->worker, range.chars);
    }
    if (shards->count > LISTED_SHARDS)
        explain_line(plan, "    and %d more pieces", shards->count - LISTED_SHARDS);
}

// The search does not weigh every cut of a small op, nor any in a draft for one worker.
static void explain_best_cut(Draft *draft, const Node *node) {
    Choice best = {CHOICE_OPEN};
    double best_seconds = INFINITY;
    int best_count = 0;
    for (int label = 0; label < node->space.rank; label++) {
        if (node->space.dims[label] / node->labels[label].least < 2)
            continue;
        Choice cut = {CHOICE_BALANCED, .label = label};
        NeedList shards = shards_balanced(draft, node, label, draft->members, draft->member_count);
        double seconds = shards.count > 1 ? estimate_sharding(draft, node, &cut, &shards).seconds : INFINITY;
        if (seconds < best_seconds) {
            best = cut;
            best_seconds = seconds;
            best_count = shards.count;
        }
    }
    if (best.kind != CHOICE_OPEN)
        explain_line(draft->plan, "  runner-up: %s over %d workers, about %s", choice_text(node, &best).chars,
                     best_count, seconds_text(best_seconds).chars);
}

void explain_node(Draft *draft, const Node *node, const Choice *choice, const NeedList *shards,
                  const Estimate *estimate) {
    if (!draft->request->explain)
        return;
    Plan *plan = draft->plan;
    explain_signature(plan, node);
    bool is_cut = choice->kind >= CHOICE_BALANCED;
    char workers[32] = "";
    if (is_cut)
        snprintf(workers, sizeof workers, " over %d workers",
                 choice->kind == CHOICE_RING ? shards_width(draft, node) : shards->count);
    explain_line(plan, "  %s%s: about %s, and %s of new memory on a worker", choice_text(node, choice).chars,
                 workers, seconds_text(estimate->seconds).chars,
                 bytes_text((int64_t)fmin(estimate->bytes, TENSOR_MAX_BYTES)).chars);
    if (is_cut)
        explain_shards(plan, node, choice, shards);
    const Choice *second = &plan->runners_up[draft->node].choices[0];
    if (second->kind != CHOICE_OPEN) {
        NeedList others = shards_of_choice(draft, node, second);
        explain_line(plan, "  runner-up: %s, about %s", choice_text(node, second).chars,
                     seconds_text(estimate_sharding(draft, node, second, &others).seconds).chars);
    } else if (!is_cut && draft->cluster->count > 1) {
        explain_best_cut(draft, node);
    }
}

void explain_upload(Draft *draft, int64_t bytes) {
    if (draft->request->explain && bytes > 0)
        explain_line(draft->plan, "  upload of %s", bytes_text(bytes).chars);
}

void explain_fused(Draft *draft, const Chain *chain) {
    for (int i = 1; draft->request->explain && i < chain->count; i++) {
        if (chain->nodes[i]->op->view)
            continue;
        explain_signature(draft->plan, chain->nodes[i]);
        explain_line(draft->plan, "  tile by tile, with the op that makes its input");
    }
}

void explain_totals(Draft *draft) {
    if (!draft->request->explain)
        return;
    Plan *plan = draft->plan;
    int64_t peak = 0;
    for (int worker = 0; worker < plan->worker_count; worker++)
        peak = max_i64(peak, program_new_bytes(&plan->programs[worker]));
    explain_line(plan, "total: %d of %d workers, about %s", plan->computing_workers, plan->worker_count,
                 seconds_text(plan->seconds).chars);
    explain_line(plan, "  %s to the workers, %s between them, a peak of %s of new memory on a worker",
                 bytes_text(plan->bytes_to_workers).chars, bytes_text(plan->bytes_between_workers).chars,
                 bytes_text(peak).chars);
}
