/* The agent's own reads of device memory. None of them may crash the program or change its results. */
#include "rules.h"

/* The buffer or image that this one was made from, if the driver still knows it. */
void *parent_of(void *memory)
{
    void *parent = ASK(void *, clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT);
    if (!parent && ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_BUFFER)
        parent = ASK(void *, clGetImageInfo, memory, CL_IMAGE_BUFFER);
    return parent && ASK(uint32_t, clGetMemObjectInfo, parent, CL_MEM_TYPE) ? parent : NULL;
}

void *root_of(void *memory)
{
    for (void *parent; (parent = parent_of(memory));)
        memory = parent;
    return memory;
}

static bool is_image(void *memory)
{
    return ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER;
}

Extent extent_of(void *memory)
{
    if (!is_image(memory))
        return (Extent){memory, 0, ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE)};
    Level level = {0};
    while (next_level(memory, &level))
        continue;
    /* PoCL 3.1 crashes in a copy from such an image, so its buffer is read instead. */
    if (ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_BUFFER)
        memory = parent_of(memory) ?: memory;
    return (Extent){memory, 0, level.offset};
}

/* Not every driver reports the flags that a sub-buffer inherits. */
bool needs_staging(void *memory)
{
    uint64_t flags = ASK(uint64_t, clGetMemObjectInfo, memory, CL_MEM_FLAGS)
                     | ASK(uint64_t, clGetMemObjectInfo, root_of(memory), CL_MEM_FLAGS);
    return is_image(memory) || flags & HOST_ACCESS;
}

/* A buffer may lie in host memory of which the program has made only a part accessible. */
static bool has_unreadable_host_memory(Thread *t, Extent extent)
{
    uint8_t *host = ASK(void *, clGetMemObjectInfo, extent.memory, CL_MEM_HOST_PTR);
    return host && !is_image(extent.memory) && !is_coarse_svm(host)
           && !readable(t, host + extent.start, extent.size);
}

static bool can_read(Thread *t, const Place *place, Extent extent)
{
    return extent.size && are_readable(t, place->wait_list, place->wait_count, sizeof(void *))
           && !(extent.memory && has_unreadable_host_memory(t, extent));
}

/* Each waits for the one before, so the last event stands for all. */
static int32_t copy_levels(const Place *p, void *image, void *staging, void **copied)
{
    int32_t status = CL_SUCCESS;
    void *before = NULL;
    for (Level level = {0}; !status && next_level(image, &level); before = status ? NULL : *copied) {
        status = real_clEnqueueCopyImageToBuffer(p->queue, image, staging, level.origin, level.pixels, level.offset,
                                                 before ? 1 : p->wait_count, before ? &before : p->wait_list, copied);
        if (before)
            real_clReleaseEvent(before);
    }
    return status;
}

void *copy_to_staging(Thread *t, const Place *p, Extent extent, void **copied)
{
    void *context = ASK(void *, clGetMemObjectInfo, extent.memory, CL_MEM_CONTEXT);
    void *staging = can_read(t, p, extent)
                        ? real_clCreateBuffer(context, CL_MEM_READ_WRITE, extent.size, NULL, NULL) : NULL;
    if (!staging)
        return NULL;
    int32_t status;
    if (is_image(extent.memory)) {
        status = copy_levels(p, extent.memory, staging, copied);
    } else {
        status = real_clEnqueueCopyBuffer(p->queue, extent.memory, staging, extent.start, 0,
                                          extent.size, p->wait_count, p->wait_list, copied);
    }
    if (status == CL_SUCCESS)
        return staging;
    real_clReleaseMemObject(staging);
    return NULL;
}

void *begin_read(Thread *t, const Place *p, Extent extent, void **event)
{
    void *copy = can_read(t, p, extent) ? malloc(extent.size) : NULL;
    if (!copy)
        return NULL;
    Allocation shared = extent.memory ? (Allocation){0} : allocation_at((void *)extent.start);
    __auto_type copy_from = is_usm(&shared) ? EXTENSION(shared.context, clEnqueueMemcpyINTEL)
                                            : real_clEnqueueSVMMemcpy;
    int32_t status = extent.memory
        ? real_clEnqueueReadBuffer(p->queue, extent.memory, false, extent.start, extent.size, copy,
                                   p->wait_count, p->wait_list, event)
        : copy_from(p->queue, false, copy, (void *)extent.start, extent.size, p->wait_count, p->wait_list,
                    event);
    if (status == CL_SUCCESS)
        return copy;
    free(copy);
    return NULL;
}

static void free_copy(void *event, int32_t status, void *copy)
{
    (void)event, (void)status;
    free(copy);
}

void discard_read(void *event, int32_t status, void *copy)
{
    if (status <= CL_COMPLETE)
        free(copy);
    else
        real_clSetEventCallback(event, CL_COMPLETE, free_copy, copy);
    real_clReleaseEvent(event);
}

/* The events of this thread's unfinished reads, and then room for the program's wait list. */
static __thread struct {
    unsigned count;
    void **events;
} unfinished __attribute__((tls_model("initial-exec")));

static void reserve_events(unsigned more)
{
    unfinished.events = realloc(unfinished.events, (unfinished.count + more) * sizeof(void *));
    if (!unfinished.events)
        abort();
}

void add_unfinished_read(void *event)
{
    reserve_events(1);
    real_clRetainEvent(unfinished.events[unfinished.count++] = event);
}

Place after_unfinished_reads(void *queue)
{
    return (Place){queue, unfinished.count, unfinished.count ? unfinished.events : NULL};
}

void wait_for_reads(uint32_t *wait_count, void ***wait_list)
{
    if (!unfinished.count || *wait_list == unfinished.events)
        return;
    reserve_events(*wait_count);
    for (unsigned i = 0; i < *wait_count; i++)
        unfinished.events[unfinished.count + i] = (*wait_list)[i];
    *wait_count += unfinished.count;
    *wait_list = unfinished.events;
}

void forget_reads(void)
{
    while (unfinished.count)
        real_clReleaseEvent(unfinished.events[--unfinished.count]);
}
