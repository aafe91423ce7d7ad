// What the backend's interface does not show or cannot provoke: submissions, pools, and a device that fails.
#include <string.h>

#include "backends/webgpu/gpu.h"
#include "tests/check.h"

extern const BackendDriver plait_metal_driver;
extern const BackendDriver plait_webgpu_driver;

enum {
    LENGTH = 20000
};

typedef struct {
    Gpu *gpu;
    Backend *backend;
    Operand ones;  // [LENGTH]
    Operand total; // [1]
} Scene;

static Operand create_vector(Backend *backend, int64_t length) {
    Error error;
    Buffer *buffer = backend->functions->allocate(backend, length * (int64_t)sizeof(float), &error);
    assert_succeeds(buffer, &error);
    return (Operand){DTYPE_F32, .buffer = buffer, .layout = layout_dense(&(Shape){1, {length}})};
}

static Scene open_scene(void) {
    const char *device = getenv("PLAIT_TEST_GPU");
    const BackendDriver *driver =
        device && strcmp(device, "metal") == 0 ? &plait_metal_driver : &plait_webgpu_driver;
    Error error;
    Backend *backend = driver->open(&(BackendOptions){0}, &error);
    assert_succeeds(backend, &error);
    Scene scene = {(Gpu *)backend, backend, create_vector(backend, LENGTH), create_vector(backend, 1)};
    static float ones[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        ones[i] = 1;
    assert_succeeds(backend->functions->write(backend, scene.ones.buffer, 0, ones, sizeof ones, &error),
                    &error);
    return scene;
}

static void close_scene(const Scene *scene) {
    scene->backend->functions->free(scene->backend, scene->ones.buffer);
    scene->backend->functions->free(scene->backend, scene->total.buffer);
    backend_close(scene->backend);
}

// A row this long is summed in two passes, through scratch memory.
static bool launch_sum(const Scene *scene, Error *error) {
    Kernel sum = {KERNEL_ROWS, {[ROWS_OUT] = scene->total, [ROWS_X] = scene->ones}, .rows = {ROWS_SUM}};
    return backend_launch(scene->backend, &sum, error);
}

static void assert_sums(const Scene *scene) {
    Backend *backend = scene->backend;
    float total = 0;
    Error error;
    assert_succeeds(launch_sum(scene, &error), &error);
    assert_succeeds(backend->functions->read(backend, scene->total.buffer, 0, &total, sizeof total, &error),
                    &error);
    assert_true(total == (float)LENGTH);
}

static void assert_fails(bool succeeded, const Error *error, ErrorCode code, const char *words) {
    assert_false(succeeded);
    if (error->code != code || !strstr(error->message, words))
        fail_msg("it failed as %s: %s", error_code_name(error->code), error->message);
}

static void a_run_of_kernels_shares_a_submission_a_pipeline_and_scratch(void **state) {
    (void)state;
    Scene scene = open_scene();
    assert_sums(&scene);
    uint64_t batch = scene.gpu->batch.number;
    const Buffer *scratch = scene.gpu->spare_scratch[0];
    assert_non_null(scratch);
    Error error;
    for (int i = 0; i < 50; i++)
        assert_succeeds(launch_sum(&scene, &error), &error);
    assert_sums(&scene);
    assert_int_equal(scene.gpu->batch.number, batch + 1);
    assert_int_equal(scene.gpu->pipelines.count, 1);
    assert_ptr_equal(scene.gpu->spare_scratch[0], scratch);
    assert_null(scene.gpu->spare_scratch[1]);
    close_scene(&scene);
}

static void assert_is_lost(const Scene *scene) {
    Backend *backend = scene->backend;
    const BackendFunctions *functions = backend->functions;
    float value = 0;
    Error error;
    assert_fails(functions->wait(backend, &error), &error, ERROR_UNAVAILABLE, "lost");
    assert_fails(launch_sum(scene, &error), &error, ERROR_UNAVAILABLE, "lost");
    assert_fails(functions->allocate(backend, 16, &error), &error, ERROR_UNAVAILABLE, "lost");
    assert_fails(functions->write(backend, scene->total.buffer, 0, &value, sizeof value, &error), &error,
                 ERROR_UNAVAILABLE, "lost");
    assert_fails(functions->read(backend, scene->total.buffer, 0, &value, sizeof value, &error), &error,
                 ERROR_UNAVAILABLE, "lost");
}

static void a_device_that_is_lost_with_work_recorded_is_an_error(void **state) {
    (void)state;
    Scene scene = open_scene();
    Error error;
    assert_succeeds(launch_sum(&scene, &error), &error);
    wgpuDeviceDestroy(scene.gpu->device);
    assert_is_lost(&scene);
    close_scene(&scene);
}

static void a_device_that_is_lost_while_idle_is_an_error(void **state) {
    (void)state;
    Scene scene = open_scene();
    assert_sums(&scene);
    wgpuDeviceDestroy(scene.gpu->device);
    assert_is_lost(&scene);
    close_scene(&scene);
}

// wgpu-native aborts on invalid commands just as it does when the driver fails.
static void a_submission_that_aborts_loses_only_the_device(void **state) {
    (void)state;
    Scene scene = open_scene();
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(scene.gpu->device, NULL);
    wgpuCommandEncoderClearBuffer(encoder, buffer_handle(scene.total.buffer), 0, 1 << 20);
    WGPUCommandBuffer invalid = wgpuCommandEncoderFinish(encoder, NULL);
    Error error;
    assert_fails(gpu_check(scene.gpu, "record", &error), &error, ERROR_INTERNAL, "cannot record");
    assert_fails(gpu_submit(scene.gpu, invalid, &error), &error, ERROR_UNAVAILABLE, "lost");
    assert_is_lost(&scene);
    close_scene(&scene);
}

static void what_cannot_be_cut_to_a_binding_is_refused(void **state) {
    (void)state;
    setenv("PLAIT_WEBGPU_BINDING_BYTES", "4096", 1);
    Scene scene = open_scene();
    unsetenv("PLAIT_WEBGPU_BINDING_BYTES");
    Operand out = create_vector(scene.backend, LENGTH);
    Kernel rope = {KERNEL_ROPE, {out, scene.ones, scene.total}, .rope = {10000}};
    Error error;
    assert_fails(backend_launch(scene.backend, &rope, &error), &error, ERROR_UNSUPPORTED,
                 "the adapter binds only");
    scene.backend->functions->free(scene.backend, out.buffer);
    assert_sums(&scene);
    close_scene(&scene);
}

#ifdef HAS_FAULTY_DRIVER
static void a_driver_without_memory_fails_only_that_work(void **state) {
    (void)state;
    Scene scene = open_scene();
    Backend *backend = scene.backend;
    Error error;
    setenv("FAULTY_CALL", "allocate", 1);
    Buffer *buffer = backend->functions->allocate(backend, 1 << 30, &error);
    unsetenv("FAULTY_CALL");
    assert_fails(buffer, &error, ERROR_OUT_OF_MEMORY, "1.0 GiB: the GPU is out of memory");
    assert_sums(&scene);
    close_scene(&scene);
}

// The test's state names the call in which the driver reports the loss.
static void a_driver_that_loses_the_device_is_an_error(void **state) {
    Scene scene = open_scene();
    assert_sums(&scene);
    Error error;
    assert_succeeds(launch_sum(&scene, &error), &error);
    setenv("FAULTY_CALL", *state, 1);
    assert_is_lost(&scene);
    unsetenv("FAULTY_CALL");
    close_scene(&scene);
}
#endif

// wgpu prints a panic in each test that loses the device.
int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_of_kernels_shares_a_submission_a_pipeline_and_scratch),
        cmocka_unit_test(what_cannot_be_cut_to_a_binding_is_refused),
#ifdef HAS_FAULTY_DRIVER
        cmocka_unit_test(a_driver_without_memory_fails_only_that_work),
        cmocka_unit_test_prestate(a_driver_that_loses_the_device_is_an_error, "submit"),
        cmocka_unit_test_prestate(a_driver_that_loses_the_device_is_an_error, "wait"),
#endif
        cmocka_unit_test(a_device_that_is_lost_with_work_recorded_is_an_error),
        cmocka_unit_test(a_device_that_is_lost_while_idle_is_an_error),
        cmocka_unit_test(a_submission_that_aborts_loses_only_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
