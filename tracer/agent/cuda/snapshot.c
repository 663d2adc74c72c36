/* Writes the state that a command needs and that is older than the recording: see core/snapshot.h.
 *
 * An allocation is saved when a command first reaches it, by its arguments or by pointers stored in
 * the memory that it reaches. Until then no recorded command can have changed it.
 */
#include "rules.h"

/* How much is saved again, in one recording, because launches that cannot be replayed wrote it. */
static const uint64_t MOST_REPAIRED_BYTES = 1 << 30;

typedef struct {
    Thread *t;
    Session *announced_to;
    void *stream;
    uint64_t epoch;
    CudaMemory *unsaved;           /* a list, by `next_unsaved` */
    const CudaContext *waited_for; /* if `has_waited` */
    bool has_waited;
    uint32_t status;
} Snapshot;

static const char *doubt, *unmodelled;
static uint32_t limits_set; /* a bit for each */

void cuda_limit_set(uint32_t limit) { limits_set |= 1u << limit % 32; }

void cuda_called_unmodelled(const char *function)
{
    unmodelled = function;
    cuda_memory_may_be_unknown = true;
}

void cuda_put_doubt(Thread *t)
{
    if (is_synthetic(t) && doubt)
        cuda_uncertain(t, doubt);
}

/* A replay names only the first. */
static void raise_doubt(Thread *t, const char *why)
{
    static uint64_t raised_in;
    if (!why || raised_in == cuda_recording(t))
        return;
    raised_in = cuda_recording(t);
    doubt = why;
    synthetic_cuCtxSynchronize(t, NULL);
    doubt = NULL;
}

/* False if the device has faulted or is still busy. */
static bool wait_for_device(Snapshot *s, void *stream)
{
    const CudaContext *context = cuda_current_context();
    if (!s->has_waited || s->waited_for != context) {
        CudaWait wait = cuda_wait_for_device(s->t, stream);
        raise_doubt(s->t, wait.doubt);
        s->status = wait.status;
    }
    s->has_waited = true;
    s->waited_for = context;
    return !s->status;
}

static void *handle_in_trace(Thread *t, CudaPhysical *physical)
{
    /* The driver may have given its handle to other memory since. */
    void *handle = find_object(physical->handle)->state == physical ? physical->handle : physical;
    if (physical->described_in != cuda_recording(t))
        synthetic_cuMemCreate(t, NULL, &handle, physical->size, NULL, 0);
    physical->described_in = cuda_recording(t);
    return handle;
}

static void describe(Thread *t, CudaMemory *memory)
{
    if (memory->described_in == cuda_recording(t))
        return;
    memory->described_in = cuda_recording(t);
    memory->saved_in = 0;
    CUDA_IN_CONTEXT(memory->context);
    cuda_find_image(t, memory->module, memory->name, 0);
    void *start = memory->start;
    uint64_t size = memory->size;
    cuda_is_describing = true;
    if (memory->module)
        synthetic_cuModuleGetGlobal_v2(t, NULL, &start, &size, memory->module->handle, memory->name);
    else if (memory->physical)
        synthetic_cuMemMap(t, NULL, start, size, memory->offset, handle_in_trace(t, memory->physical), 0);
    else
        synthetic_cuMemAlloc_v2(t, NULL, &start, size);
    cuda_is_describing = false;
}

static void require(Snapshot *s, CudaMemory *memory, size_t offset)
{
    describe(s->t, memory);
    if (offset > memory->highest_offset)
        memory->highest_offset = offset;
    if (memory->saved_in != s->epoch)
        memory->saved_bytes = 0;
    memory->saved_in = s->epoch;
    if (offset < memory->saved_bytes || memory->is_listed || memory->is_managed || s->t->session->calls_only)
        return;
    memory->is_listed = true;
    memory->next_unsaved = s->unsaved;
    s->unsaved = memory;
    /* Saved later, an alias could undo what a graph's earlier nodes have written. */
    for (CudaMemory *other = cuda_all_memory; other && memory->physical && memory->physical->maps > 1; other = other->next)
        if (other->physical == memory->physical)
            require(s, other, 0);
}

static void reach(CudaMemory *memory, size_t offset, void *snapshot)
{
    Snapshot *s = snapshot;
    do {
        require(s, memory, offset);
        memory->reached_in = s->epoch;
        offset = 0;
    } while ((memory = cuda_next_mapping(memory)) && memory->reached_in != s->epoch);
}

static void save_piece(CudaMemory *memory, size_t offset, uint8_t *bytes, size_t size, void *snapshot)
{
    Snapshot *s = snapshot;
    if (cuda_is_uniform(bytes, size)) {
        if (rolls(s->t))
            count_snapshot_bytes(s->t, size);
        synthetic_cuMemsetD8_v2(s->t, NULL, memory->start + offset, *bytes, size);
        return;
    }
    cuda_find_pointers(bytes, size, false, reach, s);
    cuda_host_pointers_escape(bytes, size);
    synthetic_cuMemcpyHtoD_v2(s->t, NULL, memory->start + offset, bytes, size);
}

static void save(Snapshot *s, CudaMemory *memory)
{
    CUDA_IN_CONTEXT(memory->context);
    wait_for_device(s, cuda_was_pushed ? NULL : s->stream);
    size_t end = cuda_read(s->t, memory, memory->saved_bytes, save_piece, s);
    if (!end) {
        raise_doubt(s->t, "device memory from before the recording could not be read");
    } else if (end < memory->size && !memory->saved_bytes) {
        raise_doubt(s->t, "a large pool was saved only as far as it seemed to be in use");
        synthetic_cuMemsetD8_v2(s->t, NULL, memory->start + end, 0, memory->size - end);
    }
    memory->saved_bytes = end ?: memory->size;
}

static void check_piece(CudaMemory *memory, size_t offset, uint8_t *bytes, size_t size, void *t)
{
    synthetic_cuMemcpyDtoH_v2(t, NULL, bytes, memory->start + offset, size);
}

static void check(Snapshot *s, CudaMemory *memory)
{
    if (memory->reached_in != s->epoch || memory->saved_in != s->epoch || memory->is_managed
        || s->t->session->calls_only)
        return;
    CUDA_IN_CONTEXT(memory->context);
    if (wait_for_device(s, cuda_was_pushed ? NULL : s->stream))
        cuda_read(s->t, memory, 0, check_piece, s->t);
}

static void describe_limits(Thread *t)
{
    uint64_t limits = limits_set | (hooked_late ? 1 << CU_LIMIT_STACK_SIZE | 1 << CU_LIMIT_MALLOC_HEAP_SIZE : 0);
    for (uint64_t value, limit = 0; limits >> limit; limit++)
        if (limits >> limit & 1 && !real_cuCtxGetLimit(&value, limit))
            synthetic_cuCtxSetLimit(t, NULL, limit, value);
}

static void describe_process(Thread *t)
{
    static uint64_t described_in;
    if (described_in == cuda_recording(t))
        return;
    described_in = cuda_recording(t);
    char why[128];
    snprintf(why, sizeof why, "the program called %s before the recording", unmodelled ?: "an unknown function");
    if (unmodelled || unknown_calls)
        raise_doubt(t, why);
    else if (hooked_late)
        raise_doubt(t, "the attach was not prepared by `record --idle`, so older state may be missing");
    for (CudaMemory *memory = cuda_all_memory; memory; memory = memory->next)
        if (memory->is_managed)
            describe(t, memory);
}

static void describe_frees(Thread *t)
{
    cuda_is_describing = true;
    for (CudaMemory *memory; (memory = cuda_freed_unrecorded); free(memory)) {
        cuda_freed_unrecorded = memory->next;
        /* A newer allocation at the same place may be in the trace already. */
        CudaMemory *newer = cuda_memory_at(memory->start);
        if (memory->described_in == cuda_recording(t) && !(newer && newer->described_in))
            synthetic_cuMemFree_v2(t, NULL, memory->start);
    }
    cuda_is_describing = false;
}

static Snapshot begin(Thread *t, void *stream)
{
    cuda_lock();
    Snapshot s = {.t = t, .announced_to = announce_snapshot(), .stream = stream, .epoch = LOAD(contents_epoch)};
    describe_process(t);
    describe_frees(t);
    CudaContext *context = cuda_current_context();
    if (context && context->settled_in != s.epoch && !t->session->calls_only) {
        context->settled_in = s.epoch;
        /* Unrecorded commands may still be writing host memory. */
        wait_for_device(&s, stream);
        describe_limits(t);
    }
    return s;
}

static void finish(Snapshot *s)
{
    for (CudaMemory *memory; (memory = s->unsaved); memory->is_listed = false) {
        s->unsaved = memory->next_unsaved;
        save(s, memory);
    }
    withdraw_snapshot(s->announced_to);
    cuda_unlock();
}

static bool needs_snapshot(Thread *t, void *stream) { return is_mid_run(t) && !cuda_is_capturing(stream); }

static bool require_region(Snapshot *s, Region region)
{
    CudaMemory *memory = region.start && region_bytes(region) ? cuda_memory_at(region.start) : NULL;
    bool is_on_device = memory && !memory->is_managed;
    for (const uint8_t *end = end_of(region); memory; memory = cuda_next_mapping(memory)) {
        require(s, memory, LESSER((size_t)(end - memory->start), memory->size) - 1);
        if (end <= memory->start + memory->size)
            break;
    }
    return is_on_device;
}

void cuda_prepare_copy(Thread *t, void *stream, CudaEnds ends)
{
    if (!needs_snapshot(t, stream))
        return;
    CUDA_RELAX_CAPTURE;
    Snapshot s = begin(t, stream);
    Region source = ends.source;
    bool to_device = require_region(&s, ends.target), from_device = require_region(&s, source);
    if (to_device && !from_device && source.start && !t->session->calls_only
        && cuda_place_of(source.start) != CUDA_DEVICE && readable(t, source.start, source.width))
        cuda_find_pointers(source.start, source.width, false, reach, &s);
    finish(&s);
}

void cuda_prepare_mapping(Thread *t, void *handle, size_t least_size)
{
    if (!handle)
        return;
    cuda_lock();
    cuda_is_describing = true;
    handle_in_trace(t, cuda_physical(handle, least_size));
    cuda_is_describing = false;
    cuda_unlock();
}

static void reach_globals(Snapshot *s, CudaModule *module)
{
    const CudaContext *context = cuda_current_context();
    if (module->required_in == s->epoch && module->required_for == context)
        return;
    cuda_look_up_globals(s->t, module);
    for (CudaMemory *memory = cuda_all_memory; memory; memory = memory->next)
        if (memory->module == module && (memory->context == context || memory->is_managed))
            reach(memory, 0, s);
    module->required_in = s->epoch;
    module->required_for = context;
}

/* A replay skips this launch. What came before is checked now, and what it writes is saved later. */
static void repair(CudaMemory *memory, size_t offset, void *snapshot)
{
    static uint64_t counted_in, repaired_bytes;
    (void)offset;
    Snapshot *s = snapshot;
    if (counted_in != cuda_recording(s->t))
        repaired_bytes = 0;
    counted_in = cuda_recording(s->t);
    if (memory->saved_in != s->epoch || repaired_bytes > MOST_REPAIRED_BYTES)
        return;
    repaired_bytes += memory->saved_bytes;
    check(s, memory);
    memory->saved_in = memory->reached_in = 0;
}

void cuda_prepare_arguments(Thread *t, void *stream, void *handle, CudaArguments arguments)
{
    CudaKernel *kernel = cuda_kernel(handle);
    if (!kernel || !arguments.bytes || !needs_snapshot(t, stream))
        return;
    CUDA_RELAX_CAPTURE;
    Snapshot s = begin(t, stream);
    cuda_find_kernel_image(t, kernel, handle);
    bool has_code = kernel->module && kernel->module->image;
    if (has_code)
        reach_globals(&s, kernel->module);
    cuda_find_pointers(arguments.bytes, arguments.size, true, has_code ? reach : repair, &s);
    CudaRegions shared = {0};
    if (has_code && !t->session->calls_only)
        shared = cuda_host_memory_reached(NULL, arguments.bytes, arguments.size);
    for (size_t i = 0; i < shared.count; i++)
        cuda_find_pointers(shared.regions[i].start, shared.regions[i].width, false, reach, &s);
    free(shared.regions);
    finish(&s);
}

void cuda_prepare_launch(Thread *t, void *stream, void *handle, void **pointers, void **extra)
{
    CudaArguments arguments = cuda_pack_arguments(cuda_kernel(handle), pointers, extra);
    cuda_prepare_arguments(t, stream, handle, arguments);
    free(arguments.bytes);
}

void cuda_conclude(Thread *t, void *stream)
{
    if (is_synthetic(t) || cuda_is_capturing(stream) || (t->session->calls_only && !is_timing(t)))
        return;
    CUDA_RELAX_CAPTURE;
    Snapshot s = begin(t, stream);
    s.has_waited = false;
    wait_for_device(&s, stream);
    /* It shows a kernel's fault, which the program may learn of only after the window. */
    if (s.status != CUDA_ERROR_NOT_READY)
        synthetic_cuCtxSynchronize(t, (void *)(uintptr_t)s.status);
    if (is_timing(t))
        annotate_times(t);
    for (CudaMemory *memory = cuda_all_memory; memory; memory = memory->next)
        check(&s, memory);
    finish(&s);
}

/* Of a large pool, a snapshot reads only a little more than commands were given. */
static uint64_t bytes_in_use(void)
{
    enum { BEYOND_BYTES = 256 << 20 };
    uint64_t bytes = 0;
    cuda_lock();
    for (const CudaMemory *memory = cuda_all_memory; memory; memory = memory->next)
        if (memory->reached_in == LOAD(contents_epoch) && !memory->is_managed)
            bytes += LESSER(memory->size, memory->highest_offset + BEYOND_BYTES);
    cuda_unlock();
    return bytes;
}

MEMORY_METER(bytes_in_use)
