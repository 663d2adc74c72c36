/* Asks the driver what an object is, and writes the calls that would make it. */
#include "rules.h"

typedef void SyntheticCount(Thread *t, const void *result, void *handle);

#define COUNTED_BY(name, query) \
    {synthetic_clRetain##name, synthetic_clRelease##name, FUNCTION_clGet##name##Info, query}

static const struct {
    SyntheticCount *retain, *release;
    unsigned function, query;
} counted[256] = {
    [KIND_DEVICE] = COUNTED_BY(Device, CL_DEVICE_REFERENCE_COUNT),
    [KIND_CONTEXT] = COUNTED_BY(Context, CL_CONTEXT_REFERENCE_COUNT),
    [KIND_QUEUE] = COUNTED_BY(CommandQueue, CL_QUEUE_REFERENCE_COUNT),
    [KIND_BUFFER] = COUNTED_BY(MemObject, CL_MEM_REFERENCE_COUNT),
    [KIND_IMAGE] = COUNTED_BY(MemObject, CL_MEM_REFERENCE_COUNT),
    [KIND_PIPE] = COUNTED_BY(MemObject, CL_MEM_REFERENCE_COUNT),
    [KIND_SAMPLER] = COUNTED_BY(Sampler, CL_SAMPLER_REFERENCE_COUNT),
    [KIND_PROGRAM] = COUNTED_BY(Program, CL_PROGRAM_REFERENCE_COUNT),
    [KIND_KERNEL] = COUNTED_BY(Kernel, CL_KERNEL_REFERENCE_COUNT),
    [KIND_EVENT] = COUNTED_BY(Event, CL_EVENT_REFERENCE_COUNT),
};

void release_in_trace(Thread *t, void *handle)
{
    Object *object = find_object(handle);
    if (!object || !object->made)
        return;
    object->outlived = false;
    if (counted[kind_of(object)].release)
        counted[kind_of(object)].release(t, 0, handle);
    object->made = false;
    object->id = kind_of(object);
}

void prepare_retain(void *handle)
{
    Object *object = find_object(handle);
    if (object && !object->born)
        NEXT(object->retains);
}

/* In the trace, an older object starts with one reference. If a release would drop that one while
 * the driver counts more, a synthetic retain goes first. */
void prepare_release(Thread *t, void *handle)
{
    Object *object = find_object(handle);
    if (!object || !object->made || object->born || !counted[kind_of(object)].retain)
        return;
    if (__atomic_sub_fetch(&object->retains, 1, __ATOMIC_RELAXED) >= 0)
        return;
    NEXT(object->retains);
    uint32_t references = 0;
    int32_t (*ask)(void *, uint32_t, size_t, void *, size_t *) = any_real(counted[kind_of(object)].function);
    ask(handle, counted[kind_of(object)].query, sizeof references, &references, NULL);
    if (references > 1)
        counted[kind_of(object)].retain(t, 0, handle);
}

static void snapshot_platforms(Thread *t)
{
    uint32_t count = 0;
    real_clGetPlatformIDs(0, NULL, &count);
    void **platforms = allocate(count * sizeof *platforms);
    if (count && real_clGetPlatformIDs(count, platforms, NULL) == CL_SUCCESS)
        synthetic_clGetPlatformIDs(t, 0, count, platforms, &count);
    free(platforms);
}

static void snapshot_device(Thread *t, void *device)
{
    void *parent = ASK(void *, clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE);
    uint32_t one = 1;
    if (parent) {
        uint64_t units = ASK(uint32_t, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS);
        const uint64_t partition[] = {CL_DEVICE_PARTITION_BY_COUNTS, units, 0, 0};
        synthetic_clCreateSubDevices(t, 0, parent, partition, 1, &device, &one);
    } else {
        synthetic_clGetDeviceIDs(t, 0, ASK(void *, clGetDeviceInfo, device, CL_DEVICE_PLATFORM),
                                 ASK(uint64_t, clGetDeviceInfo, device, CL_DEVICE_TYPE), 1, &device,
                                 &one);
    }
}

static void snapshot_context(Thread *t, void *context)
{
    size_t count;
    void **devices = devices_of(context, &count);
    if (count)
        synthetic_clCreateContext(t, context, NULL, count, devices, NULL, NULL, NULL);
    free(devices);
    snapshot_allocations(t, context);
}

static void snapshot_queue(Thread *t, void *queue)
{
    void *context = ASK(void *, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
    void *device = ASK(void *, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
    uint64_t flags = ASK(uint64_t, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
    if (hides_profiling(queue))
        flags &= ~CL_QUEUE_PROFILING_ENABLE;
    if (context && flags & CL_QUEUE_ON_DEVICE) {
        uint32_t size = ASK(uint32_t, clGetCommandQueueInfo, queue, CL_QUEUE_SIZE);
        const uint64_t properties[] = {CL_QUEUE_PROPERTIES, flags, CL_QUEUE_SIZE, size, 0};
        synthetic_clCreateCommandQueueWithProperties(t, queue, context, device, properties, NULL);
    } else if (context) {
        synthetic_clCreateCommandQueue(t, queue, context, device, flags, NULL);
        /* Kernels may enqueue on the default device queue, though no call names it. */
        snapshot_handle(t, ASK(void *, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE_DEFAULT), KIND_QUEUE);
    }
}

static void snapshot_image(Thread *t, void *image, void *context, uint64_t flags, void *parent)
{
#define MEASURE(name) ASK(size_t, clGetImageInfo, image, CL_IMAGE_##name)
    struct image_format format = ASK(struct image_format, clGetImageInfo, image, CL_IMAGE_FORMAT);
    struct image_desc shape = {
        .image_type = ASK(uint32_t, clGetMemObjectInfo, image, CL_MEM_TYPE),
        .image_width = MEASURE(WIDTH), .image_height = MEASURE(HEIGHT),
        .image_depth = MEASURE(DEPTH), .image_array_size = MEASURE(ARRAY_SIZE),
        .num_mip_levels = ASK(uint32_t, clGetImageInfo, image, CL_IMAGE_NUM_MIP_LEVELS),
        .mem_object = parent,
    };
    if (shape.num_mip_levels == 1) /* some drivers say that of a plain image */
        shape.num_mip_levels = 0;
    note_levels(&shape);
    if (shape.mem_object && shape.image_type == CL_MEM_OBJECT_IMAGE2D)
        shape.image_row_pitch = MEASURE(ROW_PITCH);
    synthetic_clCreateImage(t, image, context, flags, &format, &shape, NULL, NULL);
}

/* It is made empty. Its contents follow when a command uses it. */
static void snapshot_memory(Thread *t, void *memory)
{
    uint32_t type = ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_TYPE);
    void *context = ASK(void *, clGetMemObjectInfo, memory, CL_MEM_CONTEXT);
    void *parent = parent_of(memory);
    uint64_t flags = ASK(uint64_t, clGetMemObjectInfo, memory, CL_MEM_FLAGS)
                     & (KERNEL_ACCESS | HOST_ACCESS | (parent ? 0 : CL_MEM_ALLOC_HOST_PTR));
    size_t size = ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
    if (type == CL_MEM_OBJECT_BUFFER && parent) {
        struct buffer_region part = {ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_OFFSET), size};
        synthetic_clCreateSubBuffer(t, memory, parent, flags, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    } else if (type == CL_MEM_OBJECT_BUFFER && has_device_address(memory)) {
        const uint64_t properties[] = {CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT, CL_TRUE, 0};
        synthetic_clCreateBufferWithProperties(t, memory, context, properties, flags, size, NULL, NULL);
    } else if (type == CL_MEM_OBJECT_BUFFER) {
        /* A buffer that lies in SVM must still share its bytes with it in a replay. */
        void *shared = ASK(void *, clGetMemObjectInfo, memory, CL_MEM_HOST_PTR);
        shared = save_svm(t, NULL, shared) ? shared : NULL;
        synthetic_clCreateBuffer(t, memory, context, flags | (shared ? CL_MEM_USE_HOST_PTR : 0), size,
                                 shared, NULL);
    } else if (type == CL_MEM_OBJECT_PIPE) {
        synthetic_clCreatePipe(t, memory, context, 0,
                               ASK(uint32_t, clGetPipeInfo, memory, CL_PIPE_PACKET_SIZE),
                               ASK(uint32_t, clGetPipeInfo, memory, CL_PIPE_MAX_PACKETS), NULL, NULL);
    } else if (type) {
        snapshot_image(t, memory, context, flags, parent);
    }
}

static void snapshot_sampler(Thread *t, void *sampler)
{
#define SETTING(type, name) ASK(type, clGetSamplerInfo, sampler, CL_SAMPLER_##name)
    if (SETTING(void *, CONTEXT))
        synthetic_clCreateSampler(t, sampler, SETTING(void *, CONTEXT),
                                  SETTING(uint32_t, NORMALIZED_COORDS),
                                  SETTING(uint32_t, ADDRESSING_MODE), SETTING(uint32_t, FILTER_MODE),
                                  NULL);
}

static void snapshot_kernel(Thread *t, void *kernel)
{
    void *program = ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
    if (!program)
        return;
    KernelState *state = kernel_state(kernel);
    for (unsigned index = 0; index < state->count; index++)
        state->arguments[index].recorded = false;
    for (unsigned i = 0; i < SETTINGS; i++)
        state->settings[i].recorded = false;
    snapshot_handle(t, program, KIND_PROGRAM);
    state->lacks_program = !is_made(program, KIND_PROGRAM);
    synthetic_clCreateKernel(t, kernel, program, kernel_name(kernel), NULL);
}

/* An older command's event becomes a user event that is set: its results are in the snapshot. */
static void snapshot_event(Thread *t, void *event)
{
    void *context = ASK(void *, clGetEventInfo, event, CL_EVENT_CONTEXT);
    if (!context)
        return;
    int32_t status = ASK(int32_t, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
    bool is_unset = status > CL_COMPLETE
                    && ASK(uint32_t, clGetEventInfo, event, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_USER;
    synthetic_clCreateUserEvent(t, event, context, NULL);
    if (is_unset)
        close_gate(event);
    if (!is_unset || selects_kernels())
        synthetic_clSetUserEventStatus(t, 0, event, LESSER(status, CL_COMPLETE));
}

/* Every object of an installable driver starts with a pointer to its table of functions. */
static void *dispatch_of(void *handle)
{
    return (uintptr_t)handle % sizeof handle == 0 && is_mapped(handle) ? *(void **)handle : NULL;
}

int kind_of_argument(void *kernel, unsigned index, void *value)
{
    if (dispatch_of(value) != *(void **)kernel)
        return -1;
    void *context = ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_CONTEXT);
    uint32_t type = ASK(uint32_t, clGetMemObjectInfo, value, CL_MEM_TYPE);
    if (type >= CL_MEM_OBJECT_BUFFER && type <= CL_MEM_OBJECT_PIPE
        && ASK(void *, clGetMemObjectInfo, value, CL_MEM_CONTEXT) == context)
        return takes_handle(kernel, index, &(Object){.id = KIND_BUFFER}) ? KIND_BUFFER : -1;
    uint32_t filter = ASK(uint32_t, clGetSamplerInfo, value, CL_SAMPLER_FILTER_MODE);
    if ((filter == CL_FILTER_NEAREST || filter == CL_FILTER_LINEAR)
        && ASK(void *, clGetSamplerInfo, value, CL_SAMPLER_CONTEXT) == context)
        return KIND_SAMPLER;
    if (ASK(void *, clGetCommandQueueInfo, value, CL_QUEUE_CONTEXT) == context
        && ASK(uint64_t, clGetCommandQueueInfo, value, CL_QUEUE_PROPERTIES) & CL_QUEUE_ON_DEVICE)
        return KIND_QUEUE;
    return -1;
}

static void snapshot_object(Thread *t, void *handle, unsigned kind)
{
    static void (*const rules[256])(Thread *, void *) = {
        [KIND_DEVICE] = snapshot_device, [KIND_CONTEXT] = snapshot_context,
        [KIND_QUEUE] = snapshot_queue, [KIND_BUFFER] = snapshot_memory,
        [KIND_IMAGE] = snapshot_memory, [KIND_PIPE] = snapshot_memory,
        [KIND_SAMPLER] = snapshot_sampler, [KIND_PROGRAM] = snapshot_program,
        [KIND_KERNEL] = snapshot_kernel, [KIND_EVENT] = snapshot_event,
    };
    if (kind == KIND_PLATFORM)
        snapshot_platforms(t);
    else
        rules[kind](t, handle);
}

void snapshot_handle(Thread *t, void *handle, unsigned kind)
{
    Object *object = handle ? find_object(handle) : NULL;
    bool is_ready = object && LOAD(object->made) && !object->outlived && !LOAD(object->being_described);
    if (!handle || kind == KIND_COMMAND_BUFFER || is_ready || t->session != session || !is_mapped(dispatch_of(handle)))
        return;
    begin_snapshot();
    object = find_object(handle) ?: track_object(handle, kind);
    if (!object->being_described && (!object->made || object->outlived)) {
        STORE(object->being_described, true);
        if (selects_kernels()) /* the program's own release of what was here is not in the trace */
            release_in_trace(t, handle);
        snapshot_object(t, handle, kind);
        object->retains = 0;
        STORE(object->being_described, false);
    }
    end_snapshot();
}
