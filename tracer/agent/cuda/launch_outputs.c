/* `--keep-outputs`: notes the bytes that a launch changed. Frameworks pack many arrays into one
 * allocation, so all that it can reach would be far too much to keep. */
#include "rules.h"

enum { BLOCK_BYTES = 512, WORD_BYTES = 8 };

typedef struct Before {
    struct Before *next;
    CudaMemory *memory;
    uint8_t *bytes; /* NULL until they are read */
} Before;

/* Of the launch that holds the lock. */
static Before *befores;
static bool has_failed;

static void reach(CudaMemory *memory, size_t offset, void *unused)
{
    (void)unused;
    if (cuda_awaits_graph(memory))
        return;
    if (offset > memory->highest_offset)
        memory->highest_offset = offset;
    for (; memory && !memory->is_kept && !memory->is_managed; memory = cuda_next_mapping(memory)) {
        Before *before = allocate(sizeof *before);
        *before = (Before){befores, memory, NULL};
        befores = before;
        memory->is_kept = true;
    }
}

void cuda_stop_keeping(const CudaMemory *freed)
{
    Before **link = &befores;
    while ((*link)->memory != freed)
        link = &(*link)->next;
    Before *before = *link;
    *link = before->next;
    free(before->bytes);
    free(before);
}

static void keep_piece(CudaMemory *memory, size_t offset, uint8_t *bytes, size_t size, void *before)
{
    (void)memory;
    memcpy(((Before *)before)->bytes + offset, bytes, size);
    cuda_find_pointers(bytes, size, false, reach, NULL);
}

static Before *first_unread(void)
{
    Before *before = befores;
    while (before && before->bytes)
        before = before->next;
    return before;
}

void cuda_keep_inputs(Thread *t, void *stream, const CudaKernel *kernel, CudaArguments arguments)
{
    CUDA_RELAX_CAPTURE;
    cuda_lock(); /* until the call returns */
    CudaWait wait = cuda_wait_for_device(t, stream);
    if ((has_failed |= wait.status || wait.doubt))
        return;
    cuda_find_pointers(arguments.bytes, arguments.size, true, reach, NULL);
    const CudaContext *context = cuda_current_context();
    for (CudaMemory *memory = cuda_all_memory; memory; memory = memory->next)
        if (memory->module && memory->module == kernel->module && memory->context == context)
            reach(memory, 0, NULL);
    for (Before *before; !has_failed && (before = first_unread());) {
        before->bytes = calloc(1, before->memory->size);
        has_failed = !before->bytes || !cuda_read(t, before->memory, 0, keep_piece, before);
    }
}

typedef struct {
    Thread *t;
    const uint8_t *old;
} Comparison;

static bool differs(const uint8_t *old, const uint8_t *new, size_t at, size_t unit, size_t size)
{
    return memcmp(old + at, new + at, LESSER(unit, size - at)) != 0;
}

static void put_changes(CudaMemory *memory, size_t offset, uint8_t *new, size_t size, void *comparison)
{
    Thread *t = ((Comparison *)comparison)->t;
    const uint8_t *old = ((Comparison *)comparison)->old + offset;
    for (size_t block = 0; block < size; block += BLOCK_BYTES) {
        size_t start = block;
        while (block < size && differs(old, new, block, BLOCK_BYTES, size))
            block += BLOCK_BYTES;
        if (block == start)
            continue;
        size_t last = (LESSER(block, size) - 1) / WORD_BYTES * WORD_BYTES;
        while (!differs(old, new, start, WORD_BYTES, size))
            start += WORD_BYTES;
        while (!differs(old, new, last, WORD_BYTES, size))
            last -= WORD_BYTES;
        begin_note(t, "changed", 2);
        key_uint(t, "address", (uintptr_t)memory->start + offset + start);
        put_text(t, "data");
        put_region_data(t, span(new + start, LESSER(last + WORD_BYTES, size) - start));
    }
}

void cuda_keep_outputs(Thread *t, void *stream, bool was_refused)
{
    if (!keeps_outputs(t) || is_synthetic(t) || cuda_is_capturing(stream))
        return;
    CUDA_RELAX_CAPTURE;
    cuda_lock();
    if (befores && !has_failed && !was_refused) {
        CudaWait wait = cuda_wait_for_device(t, stream);
        has_failed = wait.status || wait.doubt;
    }
    for (Before *before; (before = befores); free(before)) {
        if (!has_failed && !was_refused)
            has_failed = !cuda_read(t, before->memory, 0, put_changes, &(Comparison){t, before->bytes});
        befores = before->next;
        before->memory->is_kept = false;
        free(before->bytes);
    }
    if (has_failed)
        warn_outputs_not_kept(t);
    has_failed = false;
    cuda_unlock();
}
