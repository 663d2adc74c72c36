/* Reads device memory for a snapshot, and writes the transfers that would restore or check it.
 *
 * Each read is enqueued just before the program's own command and waits for the same events, so
 * it sees what that command will see.
 */
#include "rules.h"

#include "ranges.h"

enum { PIECE_BYTES = 64 << 20 };
enum { BARS_HOST = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS };

static const int64_t MILLISECOND = 1000000, PATIENCE = 10000 * 1000000L;

/* The command may be behind a user event that this very thread sets later, so the wait is bounded. */
int32_t await(void *queue, void *event)
{
    static int64_t impatient_until;
    int64_t start = monotonic_ns();
    bool may_be_stuck = may_be_held_back() || start < LOAD(impatient_until);
    real_clFlush(queue);
    for (;;) {
        int32_t status = ASK(int32_t, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
        int64_t waited = monotonic_ns() - start;
        if (waited > PATIENCE)
            STORE(impatient_until, start + 6 * PATIENCE);
        if (status <= CL_COMPLETE || waited > (may_be_stuck ? 100 * MILLISECOND : PATIENCE))
            return status;
        nap(LESSER(10000 + waited / 8, MILLISECOND));
    }
}

static bool is_ordered(void *queue)
{
    return !(ASK(uint64_t, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)
             & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

/* The events of the reads that are still due, and then room for the program's wait list. */
static __thread struct {
    unsigned count;
    void **events;
} due __attribute__((tls_model("initial-exec")));

static void reserve_due(unsigned more)
{
    if (!(due.events = realloc(due.events, (due.count + more) * sizeof *due.events)))
        abort();
}

static void add_due(void *event)
{
    reserve_due(1);
    real_clRetainEvent(due.events[due.count++] = event);
}

void wait_for_reads(uint32_t *wait_count, void ***wait_list)
{
    if (!due.count)
        return;
    reserve_due(*wait_count);
    for (unsigned i = 0; i < *wait_count; i++)
        due.events[due.count + i] = (*wait_list)[i];
    *wait_count += due.count;
    *wait_list = due.events;
}

void forget_reads(void)
{
    while (due.count)
        real_clReleaseEvent(due.events[--due.count]);
}

bool drain_queue(Thread *t, void *queue)
{
    void *marker;
    if (real_clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker) != CL_SUCCESS)
        return false;
    bool drained = await(queue, marker) == CL_COMPLETE;
    real_clReleaseEvent(marker);
    if (drained)
        synthetic_clFinish(t, 0, queue);
    if (drained && is_timing(t))
        put_times_aside(t);
    return drained;
}

void free_copy(void *event, int32_t status, void *copy)
{
    (void)event, (void)status;
    free(copy);
}

/* A synthetic write that does not block has no bytes yet: they follow when `event` is complete. */
static void put_transfer(Thread *t, const Place *p, Errand errand, void *buffer, size_t start,
                         size_t size, void *copy, void **event)
{
    void *shared = (void *)start;
    if (!buffer)
        synthetic_clEnqueueSVMMemcpy(t, 0, p->queue, !event, errand == SAVE ? shared : copy,
                                     errand == SAVE ? copy : shared, size, p->wait_count,
                                     p->wait_list, event);
    else
        (errand == SAVE ? synthetic_clEnqueueWriteBuffer : synthetic_clEnqueueReadBuffer)(
            t, 0, p->queue, buffer, !event, start, size, copy, p->wait_count, p->wait_list, event);
    if (event && is_ordered(p->queue))
        retire(t, *event);
    else if (event)
        add_due(*event);
}

/* `real` and `shown` differ where the real read waits for a command of our own. */
static bool fetch_piece(Thread *t, const Place *real, const Place *shown, Errand errand,
                        void *buffer, size_t start, size_t size)
{
    void *copy = malloc(size), *event;
    int32_t status = CL_OUT_OF_HOST_MEMORY;
    if (copy && buffer)
        status = real_clEnqueueReadBuffer(real->queue, buffer, false, start, size, copy,
                                          real->wait_count, real->wait_list, &event);
    else if (copy)
        status = real_clEnqueueSVMMemcpy(real->queue, false, copy, (void *)start, size,
                                         real->wait_count, real->wait_list, &event);
    if (status != CL_SUCCESS) {
        free(copy);
        return false;
    }
    status = await(real->queue, event);
    bool comes_later = status > CL_COMPLETE && errand == SAVE;
    if (status == CL_COMPLETE || comes_later)
        put_transfer(t, shown, errand, buffer, start, size, copy, comes_later ? &event : NULL);
    if (status <= CL_COMPLETE)
        free(copy);
    else if (!comes_later)
        real_clSetEventCallback(event, CL_COMPLETE, free_copy, copy);
    real_clReleaseEvent(event);
    return status == CL_COMPLETE || comes_later;
}

static bool fetch_pieces(Thread *t, const Place *real, const Place *shown, Errand errand,
                         void *buffer, size_t start, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES)
        if (!t->session->listening
            || !fetch_piece(t, real, shown, errand, buffer, start + done, LESSER(size - done, PIECE_BYTES)))
            return false;
    return true;
}

bool fetch(Thread *t, const Place *place, Errand errand, void *buffer, size_t start, size_t size)
{
    return fetch_pieces(t, place, place, errand, buffer, start, size);
}

static void put_copy(Thread *t, const Place *p, void *from, void *to, uint64_t *pixels, size_t size,
                     void **event)
{
    uint64_t origin[3] = {0, 0, 0};
    void **after = due.count ? due.events : NULL;
    if (is_known(from, KIND_IMAGE))
        synthetic_clEnqueueCopyImageToBuffer(t, 0, p->queue, from, to, origin, pixels, 0, due.count, after, event);
    else if (is_known(to, KIND_IMAGE))
        synthetic_clEnqueueCopyBufferToImage(t, 0, p->queue, from, to, 0, origin, pixels, due.count, after, event);
    else
        synthetic_clEnqueueCopyBuffer(t, 0, p->queue, from, to, 0, 0, size, due.count, after, event);
}

/* Images, and buffers that the host may not read or write, go through a buffer of our own. */
static bool fetch_staged(Thread *t, const Place *p, Errand errand, void *memory)
{
    uint64_t origin[3] = {0, 0, 0}, pixels[3];
    bool is_image = is_known(memory, KIND_IMAGE);
    size_t size = is_image ? region_bytes(whole_image_at(memory, NULL, 0, 0))
                           : ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
    void *context = ASK(void *, clGetMemObjectInfo, memory, CL_MEM_CONTEXT), *copied;
    void *staging = real_clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);
    if (!staging)
        return false;
    int32_t status;
    if (is_image) {
        measure_image(memory, pixels);
        status = real_clEnqueueCopyImageToBuffer(p->queue, memory, staging, origin, pixels, 0,
                                                 p->wait_count, p->wait_list, &copied);
    } else {
        status = real_clEnqueueCopyBuffer(p->queue, memory, staging, 0, 0, size, p->wait_count,
                                          p->wait_list, &copied);
    }
    bool fetched = false;
    if (status == CL_SUCCESS) {
        forget_object(staging);
        introduce(t, staging, KIND_BUFFER);
        if (errand == CHECK)
            put_copy(t, p, memory, staging, pixels, size, NULL);
        if (errand == CHECK && !is_ordered(p->queue))
            synthetic_clFinish(t, 0, p->queue);
        fetched = fetch_pieces(t, &(Place){p->queue, 1, &copied}, p, errand, staging, 0, size);
        if (errand == SAVE && fetched)
            put_copy(t, p, staging, memory, pixels, size, is_ordered(p->queue) ? NULL : &copied);
        if (errand == SAVE && fetched && !is_ordered(p->queue))
            add_due(copied);
        retire(t, staging);
        real_clReleaseEvent(copied);
    }
    real_clReleaseMemObject(staging);
    return fetched;
}

/* A buffer's state: what has been saved through it or through its parts. */
typedef struct {
    uint64_t epoch;
    Ranges ranges;
} Saved;

static void free_saved(void *saved)
{
    if (saved)
        clear_ranges(&((Saved *)saved)->ranges);
    free(saved);
}

/* Saving bytes again would hide what the replay has made of them. */
static bool save_rest(Thread *t, const Place *place, void *buffer, size_t origin, Saved *saved,
                      size_t start, size_t end)
{
    if (start >= end)
        return true;
    Range wanted = {start, end - start, 0}, there = find_range(&saved->ranges, wanted);
    if (there.size)
        return save_rest(t, place, buffer, origin, saved, start, there.start)
               && save_rest(t, place, buffer, origin, saved, there.start + there.size, end);
    if (!fetch(t, place, SAVE, buffer, start - origin, wanted.size))
        return false;
    add_range(&saved->ranges, wanted);
    return true;
}

static bool save_buffer(Thread *t, const Place *place, void *buffer, size_t size)
{
    Object *whole = find_object(ASK(void *, clGetMemObjectInfo, buffer, CL_MEM_ASSOCIATED_MEMOBJECT) ?: buffer);
    Saved *saved = whole->state = whole->state ?: allocate(sizeof *saved);
    whole->free_state = free_saved;
    if (saved->epoch != contents_epoch)
        clear_ranges(&saved->ranges);
    saved->epoch = contents_epoch;
    size_t origin = ASK(size_t, clGetMemObjectInfo, buffer, CL_MEM_OFFSET);
    return save_rest(t, place, buffer, origin, saved, origin, origin + size);
}

static bool fetch_whole(Thread *t, const Place *place, Errand errand, void *memory)
{
    if (is_known(memory, KIND_PIPE))
        return false;
    if (is_known(memory, KIND_IMAGE) || ASK(uint64_t, clGetMemObjectInfo, memory, CL_MEM_FLAGS) & BARS_HOST)
        return fetch_staged(t, place, errand, memory);
    size_t size = ASK(size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
    return errand == SAVE ? save_buffer(t, place, memory, size) : fetch(t, place, CHECK, memory, 0, size);
}

/* A part of a buffer is saved on its own: other queues may be at work in the other parts. */
static bool is_in_trace(const Object *object, uint64_t epoch)
{
    if (object->saved == epoch)
        return true;
    void *parent = ASK(void *, clGetMemObjectInfo, (void *)object->address, CL_MEM_ASSOCIATED_MEMOBJECT);
    return parent ? find_object(parent) && is_in_trace(find_object(parent), epoch) : object->born == epoch;
}

void save_contents(Thread *t, const Place *place, void *memory)
{
    Object *object = memory ? find_object(memory) : NULL;
    uint64_t epoch = LOAD(contents_epoch);
    if (!object || !object->made || !is_memory(kind_of(object)) || LOAD(object->saved) == epoch
        || t->session->calls_only || !is_made(place->queue, KIND_QUEUE))
        return;
    begin_snapshot();
    bool is_there = is_in_trace(object, epoch);
    if (!is_there && (is_there = fetch_whole(t, place, SAVE, memory)))
        object->defined = true;
    if (is_there)
        STORE(object->saved, epoch);
    else
        lacks(t, "the contents of one of its %s could not be read before it",
              kind_of(object) == KIND_PIPE ? "pipes" : "memory objects");
    end_snapshot();
}

void save_all_contents(Thread *t, const Place *place, void **memories, unsigned count)
{
    for (unsigned i = 0; memories && i < count && readable(t, memories + i, sizeof *memories); i++)
        save_contents(t, place, memories[i]);
}

/* Memory that was made within the window may have bytes that nothing ever wrote. */
void check_contents(Thread *t, const Place *place, void *memory)
{
    begin_snapshot();
    if (find_object(memory)->defined)
        fetch_whole(t, place, CHECK, memory);
    end_snapshot();
}

/* The extent of an older mapping is not known. The smallest one stands in for it, and the memory
 * is read again when it is next used. */
void prepare_unmap(Thread *t, void *queue, void *memory, void *pointer)
{
    uint64_t origin[3] = {0, 0, 0}, pixel[3] = {1, 1, 1}, row_pitch = 0, slice_pitch = 0;
    if (has_mapping(t, memory, pointer) || !is_made(queue, KIND_QUEUE) || !pointer)
        return;
    bool is_image = is_made(memory, KIND_IMAGE);
    uint64_t access = CL_MAP_READ;
    if (!memory && is_coarse_svm(pointer)) {
        synthetic_clEnqueueSVMMap(t, 0, queue, false, access, pointer, 1, 0, NULL, NULL);
    } else if ((is_image || is_made(memory, KIND_BUFFER))
               && ASK(uint32_t, clGetMemObjectInfo, memory, CL_MEM_MAP_COUNT)) {
        if (ASK(uint64_t, clGetMemObjectInfo, memory, CL_MEM_FLAGS) & CL_MEM_HOST_WRITE_ONLY)
            access = CL_MAP_WRITE;
        if (is_image)
            synthetic_clEnqueueMapImage(t, pointer, queue, memory, false, access, origin, pixel,
                                        &row_pitch, &slice_pitch, 0, NULL, NULL, NULL);
        else
            synthetic_clEnqueueMapBuffer(t, pointer, queue, memory, false, access, 0, 1, 0, NULL,
                                         NULL, NULL);
    }
    expire_contents();
}
