/* Reads back the memory that a segment of `--last` has used, besides its last launch's. Otherwise
 * the next snapshot would hide what earlier launches wrote there. */
#include "rules.h"

static bool is_operand(void *kernel, void *memory)
{
    for (unsigned index = 0; index < kernel_state(kernel)->count; index++)
        if (operand_at(kernel, index) == memory)
            return true;
    return false;
}

/* Made in this segment, it may have bytes that nothing wrote, which a replay could not check. */
static void search_only(Thread *t, const Place *place, void *memory)
{
    Extent extent = extent_of(memory);
    void *event, *copy = needs_staging(memory) ? NULL : begin_read(t, place, extent, &event);
    if (!copy)
        return;
    int32_t status = await_event(place->queue, event);
    t->declared = elements_of(memory);
    if (status == CL_COMPLETE)
        look_for_nan(t, copy, extent.size, true);
    t->declared = UNTYPED;
    discard_read(event, status, copy);
}

static void check_memory(Thread *t, const Place *place, const Object *object)
{
    void *memory = (void *)object->address;
    /* The host may have changed or freed memory of its own that a buffer lies in. */
    if (ASK(void *, clGetMemObjectInfo, memory, CL_MEM_HOST_PTR)
        || ASK(void *, clGetMemObjectInfo, memory, CL_MEM_CONTEXT)
               != ASK(void *, clGetCommandQueueInfo, place->queue, CL_QUEUE_CONTEXT))
        return;
    const Object *root = find_object(root_of(memory)) ?: object;
    if (root->born != LOAD(contents_epoch))
        check_contents(t, place, memory);
    else if (stops_on(t, STOP_ON_NAN))
        search_only(t, place, memory);
}

/* The next memory object from `*slot` on that the segment has used, or NULL. The caller releases it. */
static const Object *next_in_use(const ObjectTable *table, size_t *slot)
{
    while (*slot <= table->mask) {
        const Object *object = LOAD(table->slots[(*slot)++]);
        if (object && object->made && !object->outlived && !object->is_lent && object->saved == LOAD(contents_epoch)
            && (kind_of(object) == KIND_BUFFER || kind_of(object) == KIND_IMAGE)
            && retain_live_memory((void *)object->address))
            return object;
    }
    return NULL;
}

void check_other_memory(Thread *t, void *queue, void *kernel)
{
    const ObjectTable *table = LOAD(object_table);
    size_t slot = 0;
    for (const Object *object; (object = next_in_use(table, &slot));) {
        void *memory = (void *)object->address;
        if (!is_operand(kernel, memory))
            check_memory(t, &(Place){.queue = queue}, object);
        real_clReleaseMemObject(memory);
    }
}

static uint64_t bytes_in_use(void)
{
    const ObjectTable *table = LOAD(object_table);
    size_t slot = 0, bytes = 0;
    for (const Object *object; (object = next_in_use(table, &slot));) {
        bytes += ASK(size_t, clGetMemObjectInfo, (void *)object->address, CL_MEM_SIZE);
        real_clReleaseMemObject((void *)object->address);
    }
    return bytes;
}

MEMORY_METER(bytes_in_use)
