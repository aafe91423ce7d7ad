#include "coordinator/streams.h"

#include <inttypes.h>

#include "core/numbers.h"

// Chunks wait in the coordinator's memory until the client reads them.
enum {
    CREDIT_LIMIT = 16
};

// Moves on to the next argument that lacks its bytes.
static void seek_argument(Job *job) {
    const Function *function = job->function;
    StreamPosition *stream = &job->stream;
    for (stream->offset = 0; stream->tensor < (int)function->job->n_inputs; stream->tensor++) {
        if (input_is_argument(function->job->inputs[stream->tensor]) &&
            job->arguments[stream->tensor].type.dtype == DTYPE_NONE)
            break;
    }
    job->state = stream->tensor < (int)function->job->n_inputs ? JOB_UPLOADING : JOB_WAITING;
    if (job->state == JOB_WAITING)
        job->lent = NULL;
}

bool upload_start(Job *job, const Plait__Run *run, Spool *spool, Error *error) {
    const Function *function = job->function;
    size_t given = 0;
    for (int i = 0; i < (int)function->job->n_inputs; i++) {
        if (!input_is_argument(function->job->inputs[i]))
            continue;
        ProtobufCBinaryData data =
            given < run->n_arguments ? run->arguments[given] : (ProtobufCBinaryData){0};
        given++;
        bool is_whole = data.len > 0 || tensor_type_bytes(&function->types[i]) == 0;
        if (is_whole && !function_read_input(function, i, &data, spool, &job->arguments[i], error))
            return false;
    }
    if (given < run->n_arguments)
        return FAIL(error, ERROR_INVALID, "the job takes %zu arguments, not %zu", given, run->n_arguments);
    if (!job->explain)
        seek_argument(job);
    return true;
}

bool upload_take_chunk(Job *job, const Plait__Chunk *chunk, zmq_msg_t *payload, Spool *spool, Error *error) {
    StreamPosition *stream = &job->stream;
    const TensorType *type = &job->function->types[stream->tensor];
    Contents *contents = &job->arguments[stream->tensor];
    int64_t bytes = (int64_t)zmq_msg_size(payload);
    int64_t size = dtype_size(type->dtype);
    if (chunk->tensor != (uint32_t)stream->tensor || chunk->offset != (uint64_t)stream->offset)
        return FAIL(error, ERROR_INVALID,
                    "the next chunk must be of input %d at offset %" PRId64 ", not of input %u at %" PRIu64,
                    stream->tensor, stream->offset, chunk->tensor, chunk->offset);
    if (stream->offset == 0 && job->offered) {
        *contents = job->offered[stream->tensor];
        job->offered[stream->tensor] = (Contents){0};
    }
    if (chunk->is_placed) {
        if (stream->offset > 0 || bytes > 0 || contents->count == 0)
            return FAIL(error, ERROR_INVALID,
                        "a placed chunk has no bytes, and is for a whole input that has a place");
        seek_argument(job);
        return true;
    }
    if (bytes == 0 || bytes % size != 0 ||
        bytes > min_i64(tensor_type_bytes(type) - stream->offset, CLIENT_CHUNK_LIMIT))
        return FAIL(error, ERROR_INVALID,
                    "a chunk of %" PRId64 " bytes does not fit %s at offset %" PRId64
                    ": it must hold whole elements, up to %s",
                    bytes, tensor_type_text(type).chars, stream->offset,
                    bytes_text(CLIENT_CHUNK_LIMIT).chars);
    if (contents->count == 0 && !function_create_input(job->function, stream->tensor, spool, contents, error))
        return false;
    Box whole = box_whole(&type->shape);
    contents_write(contents, &whole, stream->offset / size, bytes / size, zmq_msg_data(payload));
    stream->offset += bytes;
    if (stream->offset == tensor_type_bytes(type)) {
        contents_seal(contents);
        seek_argument(job);
    }
    return true;
}

// The places in the area of those tensors that lie there; NULL if memory runs out.
static Plait__Places *describe_places(Job *job, const Area *area, const Contents *tensors, size_t count) {
    Plait__SharedMemory memory = area_describe(area);
    Plait__Places places = PLAIT__PLACES__INIT;
    places.memory = arena_copy(&job->arena, &memory, sizeof memory);
    places.offsets = ARENA_NEW(&job->arena, int64_t, count);
    for (; places.offsets && places.n_offsets < count; places.n_offsets++) {
        const Contents *tensor = &tensors[places.n_offsets];
        Box whole = box_whole(&tensor->type.shape);
        Layout layout;
        bool is_there = contents_find_in_area(tensor, &whole, area, &layout);
        places.offsets[places.n_offsets] = is_there ? layout.offset * dtype_size(tensor->type.dtype) : -1;
    }
    return places.memory && places.offsets ? arena_copy(&job->arena, &places, sizeof places) : NULL;
}

static Plait__Places *offer_room(Job *job, Spool *spool) {
    const Function *function = job->function;
    Area *area = job->shares_memory && !function->changes_store ? areas_current(&spool->areas) : NULL;
    job->offered = area ? ARENA_NEW(&job->arena, Contents, function->job->n_inputs) : NULL;
    for (size_t i = 0; job->offered && i < function->job->n_inputs; i++) {
        bool is_missing =
            input_is_argument(function->job->inputs[i]) && job->arguments[i].type.dtype == DTYPE_NONE;
        if (is_missing && contents_create_in_area(&job->offered[i], spool, &function->types[i]))
            job->lent = area;
    }
    return job->lent ? describe_places(job, area, job->offered, function->job->n_inputs) : NULL;
}

static void send_credit(Job *job, uint32_t chunks, Plait__Places *places) {
    Plait__Credit credit = PLAIT__CREDIT__INIT;
    credit.chunks = chunks;
    credit.places = places;
    Plait__Reply reply = PLAIT__REPLY__INIT;
    reply.body_case = PLAIT__REPLY__BODY_CREDIT;
    reply.credit = &credit;
    client_reply(job->client, job->request, &reply, NULL);
}

void upload_invite(Job *job, Spool *spool) {
    send_credit(job, QUEUED_MESSAGES, offer_room(job, spool));
}

void upload_grant(Job *job, uint32_t chunks) {
    send_credit(job, chunks, NULL);
}

static int64_t output_bytes(const Job *job, int output) {
    const TensorType *type = &job->outputs[output].type;
    return type->dtype == DTYPE_NONE ? 0 : tensor_type_bytes(type);
}

static void read_output(const Job *job, int output, int64_t offset, int64_t bytes, void *target) {
    const Contents *contents = &job->outputs[output];
    int64_t size = dtype_size(contents->type.dtype);
    Box whole = box_whole(&contents->type.shape);
    contents_read(contents, &whole, offset / size, bytes / size, target);
}

// Moves past outputs that are all sent, and tells whether any is left.
static bool seek_output(Job *job) {
    StreamPosition *stream = &job->stream;
    int count = (int)job->function->job->n_outputs;
    while (stream->tensor < count && stream->offset == output_bytes(job, stream->tensor))
        *stream = (StreamPosition){stream->tensor + 1};
    return stream->tensor < count;
}

bool delivery_start(Job *job, Plait__Result *result, Error *error) {
    int count = (int)job->function->job->n_outputs;
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total = add_saturating(total, output_bytes(job, i));
    job->stream = (StreamPosition){0};
    result->streamed = total > INLINE_BYTES;
    for (int i = 0; !result->streamed && i < count; i++) {
        int64_t bytes = output_bytes(job, i);
        result->outputs[i]->data =
            (ProtobufCBinaryData){(size_t)bytes, ARENA_NEW(&job->arena, uint8_t, bytes)};
        if (job->arena.failed)
            return FAIL_NO_MEMORY(error);
        if (bytes > 0)
            read_output(job, i, 0, bytes, result->outputs[i]->data.data);
    }
    return true;
}

void delivery_offer(Job *job, Spool *spool, Plait__Result *result) {
    Area *area = job->shares_memory && result->streamed ? areas_current(&spool->areas) : NULL;
    Plait__Places *places = area ? describe_places(job, area, job->outputs, result->n_outputs) : NULL;
    for (size_t i = 0; places && i < places->n_offsets; i++) {
        if (places->offsets[i] < 0 && output_bytes(job, (int)i) > 0)
            return;
    }
    result->places = places;
    job->lent = places ? area : NULL;
}

bool delivery_send(Job *job, uint32_t chunks, bool *is_done, Error *error) {
    if (chunks == 0 || chunks > CREDIT_LIMIT)
        return FAIL(error, ERROR_INVALID, "a credit must be for 1 to %d chunks, not %u", CREDIT_LIMIT,
                    chunks);
    job->lent = NULL; // who asks for chunks is not reading in place
    StreamPosition *stream = &job->stream;
    for (; chunks > 0 && seek_output(job); chunks--) {
        int64_t bytes = min_i64(output_bytes(job, stream->tensor) - stream->offset, CHUNK_BYTES);
        zmq_msg_t payload;
        if (zmq_msg_init_size(&payload, (size_t)bytes) != 0)
            return FAIL_NO_MEMORY(error);
        read_output(job, stream->tensor, stream->offset, bytes, zmq_msg_data(&payload));
        Plait__Chunk chunk = PLAIT__CHUNK__INIT;
        chunk.tensor = (uint32_t)stream->tensor;
        chunk.offset = (uint64_t)stream->offset;
        Plait__Reply reply = PLAIT__REPLY__INIT;
        reply.body_case = PLAIT__REPLY__BODY_CHUNK;
        reply.chunk = &chunk;
        client_reply(job->client, job->request, &reply, &payload);
        stream->offset += bytes;
    }
    *is_done = !seek_output(job);
    return true;
}
