/* Finds USM that was allocated before the attach. Unlike SVM, the driver can be asked about it. */
#include "rules.h"

typedef __typeof__(real_clGetMemAllocInfoINTEL) Query;

static bool adopt(Query ask, void *context, void *pointer)
{
    if (allocation_at(pointer).size)
        return true;
    uint32_t type = 0;
    ask(context, pointer, CL_MEM_ALLOC_TYPE_INTEL, sizeof type, &type, NULL);
    if (type != CL_MEM_TYPE_HOST_INTEL && type != CL_MEM_TYPE_DEVICE_INTEL && type != CL_MEM_TYPE_SHARED_INTEL)
        return false;
    Allocation a = {type == CL_MEM_TYPE_HOST_INTEL     ? HOST_USM
                    : type == CL_MEM_TYPE_DEVICE_INTEL ? DEVICE_USM
                                                       : SHARED_USM, .context = context};
    ask(context, pointer, CL_MEM_ALLOC_BASE_PTR_INTEL, sizeof a.start, &a.start, NULL);
    ask(context, pointer, CL_MEM_ALLOC_SIZE_INTEL, sizeof a.size, &a.size, NULL);
    ask(context, pointer, CL_MEM_ALLOC_DEVICE_INTEL, sizeof a.device, &a.device, NULL);
    if (a.start && a.size)
        remember_allocation(NULL, a);
    return true;
}

/* Small integers, negative ones and most floats are not worth a question. */
static bool looks_like_pointer(uintptr_t word)
{
    return word >= 1 << 20 && (word >> 47 == 0 || (word >> 56 == 0xff && word >> 32 != UINT32_MAX));
}

void adopt_pointees(Thread *t, void *context, const void *data, size_t size)
{
    enum { MOST_MISSES = 4096 }; /* in a row: such data is numbers */
    Query ask = NULL;
    begin_snapshot();
    for (size_t at = 0, misses = 0; at + sizeof(void *) <= size && misses < MOST_MISSES; at += sizeof(void *)) {
        void *word;
        memcpy(&word, (const uint8_t *)data + at, sizeof word);
        if (!looks_like_pointer((uintptr_t)word))
            continue;
        if (!ask && !(ask = EXTENSION(context, clGetMemAllocInfoINTEL)))
            break;
        misses = adopt(ask, context, word) ? 0 : misses + 1;
    }
    if (ask)
        snapshot_allocations(t, context);
    end_snapshot();
}

void adopt_for_kernel(Thread *t, void *kernel, const void *data, size_t size)
{
    if (may_have_older_usm() && known_kernel(kernel) && data && size >= sizeof(void *) && readable(t, data, size))
        adopt_pointees(t, ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_CONTEXT), data, size);
}

void adopt_for_queue(Thread *t, void *queue, const void *data, size_t size)
{
    if (may_have_older_usm() && is_made(queue, KIND_QUEUE) && data && !is_coarse_svm(data) && readable(t, data, size))
        adopt_pointees(t, ASK(void *, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT), data, size);
}
