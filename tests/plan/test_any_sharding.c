// Random graphs over the whole op table, on inputs that lie anywhere, under random shardings: each must give
// what one worker gives. The Python tests hold that against NumPy.
#include <stdio.h>
#include <string.h>

#include "core/numbers.h"
#include "ops/table.h"
#include "tests/check.h"
#include "tests/plan/scene.h"

enum {
    SCENES = 1500,
    INPUTS = 8,
    NODES = 6,
    ATTEMPTS = 400,
    MOST_OPS = 64,
    LARGEST_VALUE = 4000
};

typedef struct {
    Scene scene;
    bool is_exact[INPUTS + 2 * NODES]; // it holds small integers, so the order of sums cannot change a bit
} Case;

// How often each op was cut along a free label and along a merged one; for a view or an update, used.
static int free_cuts[MOST_OPS];
static int merged_cuts[MOST_OPS];

static bool is_one_of(const char *name, const char *list) {
    char word[32];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word) != NULL;
}

static bool one_in(Scene *scene, int chances) {
    return scene_random(scene, 1, chances) == 1;
}

static int64_t random_size(Scene *scene) {
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 4, 4, 4, 6, 6, 6, 6, 6, 6, 8, 0};
    return sizes[scene_random(scene, 0, (int64_t)COUNT_OF(sizes) - (one_in(scene, 3) ? 1 : 2))];
}

// Cuts the box at random, and gives each part to none, one or two workers.
static void scatter(Scene *scene, int input, Box box, int cuts) {
    int axis = (int)scene_random(scene, 0, max_i64(box.shape.rank - 1, 0));
    if (cuts > 0 && box.shape.rank > 0 && box.shape.dims[axis] > 1) {
        int64_t cut = scene_random(scene, box.start[axis] + 1, box_stop(&box, axis) - 1);
        Box rest = box;
        box_set_range(&rest, axis, cut, box_stop(&box, axis));
        box_set_range(&box, axis, box.start[axis], cut);
        scatter(scene, input, box, cuts - 1);
        scatter(scene, input, rest, cuts - 1);
        return;
    }
    for (int64_t copies = scene_random(scene, scene->inputs[input].stored ? 0 : 1, 2); copies > 0; copies--)
        scene_place(scene, input, (int)scene_random(scene, 0, scene->cluster.count - 1), &box);
}

static void add_input(Scene *scene) {
    static const DType dtypes[] = {DTYPE_F64, DTYPE_F64, DTYPE_F64, DTYPE_F64, DTYPE_I64, DTYPE_BOOL};
    TensorType type = {dtypes[scene_random(scene, 0, COUNT_OF(dtypes) - 1)]};
    for (int64_t rank = one_in(scene, 12) ? 0 : scene_random(scene, 1, 4); rank > 0; rank--)
        shape_append(&type.shape, random_size(scene));
    bool is_resident = !one_in(scene, 3);
    int input = scene_input(scene, &type, is_resident);
    scene->inputs[input].stored = !is_resident || one_in(scene, 2);
    if (is_resident && shape_count(&type.shape) > 0)
        scatter(scene, input, box_whole(&type.shape), (int)scene_random(scene, 0, 2));
}

static Setting random_setting(Scene *scene, const AttributeSpec *spec, int64_t *integers) {
    Setting setting = {spec->name, SETTING_TEXT, .integer = scene_random(scene, -4, 5), .text = "f64"};
    if (spec->type == ATTRIBUTE_INTEGER)
        setting.type = SETTING_INTEGER;
    if (spec->type == ATTRIBUTE_NUMBER)
        setting = (Setting){spec->name, SETTING_NUMBER, .number = (double)scene_random(scene, 1, 3)};
    if (spec->type == ATTRIBUTE_FLAG)
        setting.type = SETTING_FLAG;
    for (int i = 0; spec->type == ATTRIBUTE_CHOICE && spec->choices[i]; i++)
        setting.text = one_in(scene, i + 1) ? spec->choices[i] : setting.text;
    if (spec->type == ATTRIBUTE_INTEGERS) {
        setting = (Setting){spec->name, SETTING_INTEGERS, .integers = integers,
                            .integer_count = (size_t)scene_random(scene, 0, 4)};
        bool are_sizes = strcmp(spec->name, "shape") == 0;
        for (size_t i = 0; i < setting.integer_count; i++)
            integers[i] = are_sizes && !one_in(scene, 4) ? random_size(scene)
                                                         : scene_random(scene, -1, are_sizes ? -1 : 3);
    }
    return setting;
}

// Whether the node is small, its indices are in range, and rounding cannot tip it between two results.
static bool is_safe(const Node *node, bool inputs_are_exact) {
    const char *name = node->op->name;
    if (shape_count(&node->outputs[0].type.shape) > LARGEST_VALUE || node->outputs[0].type.dtype == DTYPE_F32)
        return false;
    if (strcmp(name, "take") == 0)
        return node->inputs[1].value < INPUTS && node->space.dims[node->space.rank - 1] >= 4;
    return inputs_are_exact || !is_one_of(name, " top_k div rms_norm layer_norm attention ");
}

// Those become several nodes, in f32. The Python suites shard them.
static bool is_rewritten(const Op *op) {
    return !op->lower && !op->view && !op->splice;
}

static bool try_node(Case *test, const Op *op) {
    Scene *scene = &test->scene;
    Graph *graph = &scene->graph;
    int inputs[OP_MAX_NAMED_INPUTS];
    int count = 0;
    bool inputs_are_exact = true;
    while (count < OP_MAX_NAMED_INPUTS && (op->variadic || op->inputs[count]) &&
           (count < op->required_inputs || one_in(scene, 2))) {
        int newest = graph->values.count - 1;
        inputs[count] = count > 0 && one_in(scene, 4)
                            ? inputs[count - 1]
                            : (int)scene_random(scene, one_in(scene, 2) ? newest : 0, newest);
        inputs_are_exact &= test->is_exact[inputs[count++]];
    }
    Setting settings[OP_MAX_ATTRIBUTES];
    int64_t integers[TENSOR_MAX_RANK];
    int setting_count = 0;
    for (int i = 0; i < OP_MAX_ATTRIBUTES && op->attributes[i].name; i++) {
        if (op->attributes[i].required || one_in(scene, 2))
            settings[setting_count++] = random_setting(scene, &op->attributes[i], integers);
    }
    Error error;
    const Node *node = graph_add_node(graph, op, inputs, count, settings, setting_count, &error);
    if (node && !op->splice && !is_safe(node, inputs_are_exact)) {
        graph->values.count -= node->output_count;
        graph->nodes.count--;
        return false;
    }
    bool rounds = is_one_of(op->name, " attention rms_norm layer_norm softmax silu gelu div rope ");
    for (int i = 0; node && i < node->output_count; i++)
        test->is_exact[node->outputs[i].value] = inputs_are_exact && !rounds;
    return node != NULL;
}

static Choice random_choice(Scene *scene, const Node *node) {
    static const ChoiceKind kinds[] = {CHOICE_SINGLE,   CHOICE_REPLICATED, CHOICE_FOLLOW,   CHOICE_FOLLOW,
                                       CHOICE_BALANCED, CHOICE_BALANCED,   CHOICE_BALANCED, CHOICE_GRID};
    int labels = node->space.rank;
    bool can_cut = labels > 0 && node->input_count > 0;
    if (node->has_ring && one_in(scene, 3))
        return (Choice){CHOICE_RING, .label = labels - 2, .second_label = labels - 1};
    Choice choice = {kinds[scene_random(scene, 0, can_cut ? (int64_t)COUNT_OF(kinds) - 1 : 1)], .rows = 2};
    choice.worker = (int)scene_random(scene, 0, scene->cluster.count - 1);
    choice.label = (int)scene_random(scene, 0, max_i64(labels - 1, 0));
    choice.second_label = (int)scene_random(scene, 0, max_i64(labels - 1, 0));
    choice.input = (int)scene_random(scene, 0, max_i64(node->input_count - 1, 0));
    bool is_grid = choice.label != choice.second_label && node->labels[choice.label].kind == LABEL_FREE &&
                   node->labels[choice.second_label].kind == LABEL_FREE;
    if (choice.kind == CHOICE_GRID && !is_grid)
        choice.kind = CHOICE_BALANCED;
    return choice;
}

static int op_count(void) {
    int count = 0;
    while (op_table[count])
        count++;
    return count;
}

static void count_cuts(const Scene *scene, const Plan *plan) {
    for (int i = 0; i < scene->graph.nodes.count; i++) {
        const Node *node = scene->graph.nodes.items[i];
        const Choice *choice = &plan->strategy.choices[i];
        int index = 0;
        while (op_table[index] != node->op)
            index++;
        if (!node->op->lower || node->input_count == 0)
            free_cuts[index]++;
        else if (choice->kind >= CHOICE_BALANCED && node->space.dims[choice->label] > 1)
            (node->labels[choice->label].kind == LABEL_FREE ? free_cuts : merged_cuts)[index]++;
    }
}

static void run_case(uint64_t seed) {
    Case test;
    Scene *scene = &test.scene;
    scene_open(scene, 2 + (int)(seed % (MOST_WORKERS - 1)), seed);
    for (int i = 0; i < scene->cluster.count; i++)
        scene->workers[i].bytes_per_second *= (double)scene_random(scene, 1, 3);
    for (int input = 0; input < INPUTS; input++) {
        add_input(scene);
        test.is_exact[input] = true;
    }
    for (int i = 0; i < NODES; i++) {
        const Op *op = op_table[scene_random(scene, 0, op_count() - 1)];
        for (int attempt = 0; attempt < ATTEMPTS && !is_rewritten(op) && !try_node(&test, op);)
            attempt++;
    }
    for (int value = 0; value < scene->graph.values.count; value++) {
        if (one_in(scene, value < INPUTS ? 8 : 2) || value == scene->graph.values.count - 1)
            scene_output(scene, value, one_in(scene, 3));
    }
    Choice choices[NODES];
    for (int i = 0; i < scene->graph.nodes.count; i++)
        choices[i] = random_choice(scene, scene->graph.nodes.items[i]);
    Strategy strategy = {(int)scene_random(scene, 2, scene->cluster.count), one_in(scene, 8), choices};
    // On workers that are half full, residents grow by further pieces.
    for (int i = 0; i < scene->cluster.count && seed % 3 == 0; i++)
        scene->workers[i].memory_held = INT64_MAX;
    Plan *plan = scene_plan(scene, one_in(scene, 6) ? NULL : &strategy);
    scene_check(scene, plan);
    count_cuts(scene, plan);
    plan_destroy(plan);
    scene_close(scene);
}

static void every_sharding_gives_what_one_worker_does(void **state) {
    (void)state;
    const char *effort = getenv("PLAIT_TEST_EFFORT");
    uint64_t scenes = (uint64_t)(SCENES * (effort ? strtod(effort, NULL) : 1));
    for (uint64_t seed = 0; seed < scenes; seed++)
        run_case(seed);
    assert_true(op_count() <= MOST_OPS);
    for (int i = 0; op_table[i]; i++) {
        if (is_rewritten(op_table[i]))
            continue;
        if (free_cuts[i] < 20 || (op_table[i]->merge && merged_cuts[i] < 10))
            fail_msg("%s was cut only %d and %d times", op_table[i]->name, free_cuts[i], merged_cuts[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_sharding_gives_what_one_worker_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
