/* Waits for the device and reads its memory, without disturbing the program. */
#include "rules.h"

enum {
    NON_BLOCKING = 1,
    NO_TIMING = 2,
    PIECE_BYTES = 16 << 20,
    /* JAX allocates most of the GPU at once. Such a pool is taken to end where it is long unused. */
    SMALLEST_POOL_BYTES = 1 << 30,
    UNUSED_BYTES = 256 << 20,
};

/* A kernel may be waiting for this very thread, so no wait is endless. */
static const int64_t LONG_WAIT_NS = 10000000000, SHORT_WAIT_NS = 100000000;

uint32_t cuda_relax_capture(void)
{
    uint32_t mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (cuda_may_capture || hooked_late)
        real_cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void cuda_restore_capture(const uint32_t *saved)
{
    uint32_t mode = *saved;
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        real_cuThreadExchangeStreamCaptureMode(&mode);
}

bool cuda_push_context(const CudaContext *context)
{
    return context && !context->has_ended && context != cuda_current_context()
           && !real_cuCtxPushCurrent_v2(context->handle);
}

void cuda_pop_context(const bool *was_pushed)
{
    void *handle;
    if (*was_pushed)
        real_cuCtxPopCurrent_v2(&handle);
}

static bool nap_until(int64_t deadline)
{
    nap(20000);
    return monotonic_ns() < deadline;
}

/* With no context, it waits for the stream. */
static uint32_t await(const CudaContext *context, void *stream, int64_t patience)
{
    if (context && !real_cuCtxRecordEvent) /* before CUDA 12.5 */
        return real_cuCtxSynchronize();
    void *event;
    uint32_t status = real_cuEventCreate(&event, NO_TIMING);
    if (status)
        return status;
    status = context ? real_cuCtxRecordEvent(context->handle, event) : real_cuEventRecord(event, stream);
    int64_t deadline = monotonic_ns() + patience;
    if (!status)
        while ((status = real_cuEventQuery(event)) == CUDA_ERROR_NOT_READY && nap_until(deadline)) {}
    real_cuEventDestroy_v2(event);
    return status;
}

/* At the end of a segment, the others are paused before their calls begin. */
static bool must_await_others(const Thread *t) { return !t->ends_segment && cuda_others_are_issuing(); }

CudaWait cuda_wait_for_device(Thread *t, void *stream)
{
    static uint64_t timed_out_in;
    int64_t patience = timed_out_in == cuda_recording(t) ? SHORT_WAIT_NS : LONG_WAIT_NS;
    int64_t deadline = monotonic_ns() + patience;
    while (must_await_others(t) && nap_until(deadline)) {}
    /* To wait for a context would invalidate its streams' captures. */
    const CudaContext *context = cuda_has_open_capture() ? NULL : cuda_current_context();
    CudaWait wait = {await(context, stream, patience), NULL};
    if (wait.status == CUDA_ERROR_NOT_READY || must_await_others(t)) {
        timed_out_in = cuda_recording(t);
        count_wait_in_vain(patience);
        wait.doubt = "device memory was read while the GPU was busy, since it did not finish in 10 s";
        if (context)
            wait.status = await(NULL, stream, SHORT_WAIT_NS);
    } else if (!context) {
        wait.doubt = "device memory was read during a stream's capture, when other streams cannot be waited for";
    }
    return wait;
}

bool cuda_is_uniform(const uint8_t *bytes, size_t size) { return memcmp(bytes, bytes + 1, size - 1) == 0; }

/* A copy from anything else might fault, which would end the program's context. */
static bool can_be_read(const CudaMemory *memory)
{
    enum { ON_DEVICE = 1 };
    const CudaContext *context = cuda_current_context();
    struct CUmemLocation here = {ON_DEVICE, context ? context->device : 0};
    uint64_t access = 0;
    if (cuda_awaits_graph(memory) || cuda_place_of(memory->start) != CUDA_DEVICE)
        return false;
    return !memory->is_mapping || (!real_cuMemGetAccess(&access, &here, memory->start) && access);
}

size_t cuda_read(Thread *t, CudaMemory *memory, size_t offset, CudaVisit *visit, void *data)
{
    void *stream;
    if (!can_be_read(memory) || real_cuStreamCreate(&stream, NON_BLOCKING))
        return 0;
    uint8_t *piece = allocate(LESSER(memory->size, PIECE_BYTES));
    bool has_failed = false;
    for (size_t unused = 0; offset < memory->size && unused < UNUSED_BYTES;) {
        size_t size = LESSER(memory->size - offset, PIECE_BYTES);
        has_failed = !t->session->listening || real_cuMemcpyDtoHAsync_v2(piece, memory->start + offset, size, stream)
                     || real_cuStreamSynchronize(stream);
        if (has_failed)
            break;
        visit(memory, offset, piece, size, data);
        bool may_end = memory->size > SMALLEST_POOL_BYTES && offset > memory->highest_offset;
        unused = may_end && !piece[0] && cuda_is_uniform(piece, size) ? unused + size : 0;
        offset += size;
    }
    free(piece);
    real_cuStreamDestroy_v2(stream);
    return has_failed ? 0 : offset;
}
