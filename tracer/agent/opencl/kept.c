/* `--keep-outputs`: reads what a launch may write, just before it and just after. */
#include "rules.h"

typedef struct {
    void *memory; /* NULL for shared virtual memory */
    Region bytes;
} Target;

static int32_t begin_read(const Place *p, Target target, void *copy, void **event)
{
    uint64_t origin[3] = {0, 0, 0}, pixels[3];
    size_t size = region_bytes(target.bytes);
    if (!target.memory)
        return real_clEnqueueSVMMemcpy(p->queue, false, copy, (void *)target.bytes.start, size,
                                       p->wait_count, p->wait_list, event);
    /* Through a buffer of our own, since the host may be barred from the object. */
    void *context = ASK(void *, clGetMemObjectInfo, target.memory, CL_MEM_CONTEXT), *copied;
    int32_t status;
    void *staging = real_clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    if (!staging)
        return status;
    if (is_known(target.memory, KIND_IMAGE)) {
        measure_image(target.memory, pixels);
        status = real_clEnqueueCopyImageToBuffer(p->queue, target.memory, staging, origin, pixels, 0,
                                                 p->wait_count, p->wait_list, &copied);
    } else {
        status = real_clEnqueueCopyBuffer(p->queue, target.memory, staging, 0, 0, size,
                                          p->wait_count, p->wait_list, &copied);
    }
    if (status == CL_SUCCESS) {
        status = real_clEnqueueReadBuffer(p->queue, staging, false, 0, size, copy, 1, &copied, event);
        real_clReleaseEvent(copied);
    }
    real_clReleaseMemObject(staging);
    return status;
}

static bool keep(Thread *t, const Place *place, Target target)
{
    size_t size = region_bytes(target.bytes);
    void *copy = malloc(size), *event;
    if (!copy || begin_read(place, target, copy, &event) != CL_SUCCESS) {
        free(copy);
        return false;
    }
    int32_t status = await(place->queue, event);
    if (status == CL_COMPLETE)
        put_kept(t, target.memory ? "object" : "address",
                 target.memory ? find_object(target.memory)->id : (uintptr_t)target.bytes.start,
                 span(copy, size));
    if (status <= CL_COMPLETE)
        free(copy);
    else
        real_clSetEventCallback(event, CL_COMPLETE, free_copy, copy);
    real_clReleaseEvent(event);
    return status == CL_COMPLETE;
}

bool keep_writable(Thread *t, const Place *place, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    bool kept = state && is_known(place->queue, KIND_QUEUE)
                && are_readable(t, place->wait_list, place->wait_count, sizeof(void *));
    for (unsigned index = 0; kept && index < state->count; index++) {
        void *memory = memory_in(kernel, index);
        if (!memory || is_known(memory, KIND_PIPE) || !may_write(kernel, index, memory))
            continue;
        Region bytes = is_known(memory, KIND_IMAGE)
                           ? whole_image_at(memory, NULL, 0, 0)
                           : span(NULL, ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE));
        kept = keep(t, place, (Target){memory, bytes});
    }
    for (size_t i = 0; kept && i < pointer_count(state); i++) {
        Region bytes = shared_region(state, i, false);
        kept = !bytes.width || keep(t, place, (Target){NULL, bytes});
    }
    return kept;
}

void keep_written(Thread *t, void *queue, void *kernel, bool kept_before)
{
    void *marker = NULL;
    if (!kept_before || real_clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker) != CL_SUCCESS
        || !keep_writable(t, &(Place){queue, 1, &marker}, kernel))
        warn_of_unkept(t);
    if (marker)
        real_clReleaseEvent(marker);
}
