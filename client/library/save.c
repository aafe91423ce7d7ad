// Writes a job's outputs to a file as they arrive.
#include "client/library/future.h"
#include "client/library/job.h"

static bool fill_file(Job *job, TensorWriter *writer, int count, const char *const *names,
                      plait_tensor *const *tensors, Error *error) {
    Sink *sinks = ARENA_NEW(&job->arena, Sink, count);
    if (!sinks)
        return FAIL_NO_MEMORY(error);
    if (!job_finish(job, count, tensors, error))
        return false;
    for (int i = 0; i < count; i++) {
        if (!check_given(names[i], "name of a tensor", error))
            return false;
        sinks[i] = (Sink){.writer = writer, .name = names[i]};
        job->message.outputs[i]->packed = tensor_writer_holds_quantized(writer);
    }
    Call *call = job_submit(job, sinks, error);
    bool is_done = call_finish(call, error);
    call_destroy(call);
    return is_done && tensor_writer_commit(writer, error);
}

plait_code plait_save(plait_cluster *cluster, const char *path, int count, const char *const *names,
                      plait_tensor *const *tensors, plait_error *error) {
    Error fault;
    bool is_valid = cluster_check(cluster, &fault) && check_given(path, "path", &fault) &&
                    check_list(count, (const void *)names, "names", &fault) &&
                    job_check_plain(count, tensors, &fault);
    TensorWriter *writer = is_valid ? tensor_writer_open(path, &fault) : NULL;
    Job job = {cluster};
    bool is_saved = writer && fill_file(&job, writer, count, names, tensors, &fault);
    job_release(&job);
    tensor_writer_destroy(writer);
    return is_saved ? PLAIT_OK : cluster_fail(cluster, &fault, error);
}
