/* Writes the transfers that would restore device memory, or check it.
 *
 * Each read is enqueued just before the program's own command and waits for the same events, so
 * it sees what that command will see.
 */
#include "rules.h"

#include "ranges.h"

enum { PIECE_BYTES = 64 << 20 };

/* A synthetic write that does not block has no bytes yet: they follow when `event` is complete. */
static void put_transfer(Thread *t, const Place *p, Reason reason, Extent extent, void *copy,
                         void **event)
{
    void *shared = (void *)extent.start;
    Allocation allocation = extent.memory ? (Allocation){0} : allocation_at(shared);
    if (!extent.memory)
        (is_usm(&allocation) ? synthetic_clEnqueueMemcpyINTEL : synthetic_clEnqueueSVMMemcpy)(
            t, 0, p->queue, !event, reason == SAVE ? shared : copy, reason == SAVE ? copy : shared,
            extent.size, p->wait_count, p->wait_list, event);
    else
        (reason == SAVE ? synthetic_clEnqueueWriteBuffer : synthetic_clEnqueueReadBuffer)(
            t, 0, p->queue, extent.memory, !event, extent.start, extent.size, copy, p->wait_count,
            p->wait_list, event);
    if (event && is_in_order(p->queue))
        release_in_trace(t, *event);
    else if (event)
        add_unfinished_read(*event);
}

/* `real` and `shown` differ where the real read waits for a command of our own. */
static bool snapshot_piece(Thread *t, const Place *real, const Place *shown, Reason reason,
                           Extent piece)
{
    void *event, *copy = begin_read(t, real, piece, &event);
    if (!copy)
        return false;
    int32_t status = await_event(real->queue, event);
    if (status > CL_COMPLETE && reason == SAVE) {
        put_transfer(t, shown, reason, piece, copy, &event); /* its pending note owns the copy */
        real_clReleaseEvent(event);
        return true;
    }
    if (status == CL_COMPLETE && reason == SAVE)
        adopt_for_queue(t, real->queue, copy, piece.size);
    if (status == CL_COMPLETE)
        put_transfer(t, shown, reason, piece, copy, NULL);
    discard_read(event, status, copy);
    return status == CL_COMPLETE;
}

static bool snapshot_pieces(Thread *t, const Place *real, const Place *shown, Reason reason,
                            Extent extent)
{
    for (size_t done = 0; done < extent.size; done += PIECE_BYTES) {
        Extent piece = {extent.memory, extent.start + done, LESSER(extent.size - done, PIECE_BYTES)};
        if (!t->session->listening || !snapshot_piece(t, real, shown, reason, piece))
            return false;
    }
    return true;
}

static void put_levels(Thread *t, Place p, Reason reason, void *image, void *staging, void **event)
{
    for (Level l = {0}; next_level(image, &l);) {
        bool is_last = l.offset + l.size == extent_of(image).size;
        if (reason == SAVE)
            synthetic_clEnqueueCopyBufferToImage(t, 0, p.queue, staging, image, l.offset, l.origin, l.pixels,
                                                 p.wait_count, p.wait_list, is_last ? event : NULL);
        else
            synthetic_clEnqueueCopyImageToBuffer(t, 0, p.queue, image, staging, l.origin, l.pixels, l.offset,
                                                 p.wait_count, p.wait_list, is_last ? event : NULL);
        if (!is_last && !is_in_order(p.queue))
            synthetic_clEnqueueBarrierWithWaitList(t, 0, p.queue, 0, NULL, NULL);
    }
}

/* A synthetic copy into the extent (SAVE) or out of it. */
static void put_copy(Thread *t, void *queue, Reason reason, Extent e, void *staging, void **event)
{
    Place p = after_unfinished_reads(queue);
    if (is_known(e.memory, KIND_IMAGE))
        put_levels(t, p, reason, e.memory, staging, event);
    else if (reason == SAVE)
        synthetic_clEnqueueCopyBuffer(t, 0, queue, staging, e.memory, 0, e.start, e.size,
                                      p.wait_count, p.wait_list, event);
    else
        synthetic_clEnqueueCopyBuffer(t, 0, queue, e.memory, staging, e.start, 0, e.size,
                                      p.wait_count, p.wait_list, event);
}

static bool snapshot_staged(Thread *t, const Place *p, Reason reason, Extent extent)
{
    void *copied, *staging = copy_to_staging(t, p, extent, &copied);
    if (!staging)
        return false;
    bool in_order = is_in_order(p->queue);
    forget_object(staging);
    snapshot_handle(t, staging, KIND_BUFFER);
    if (reason == CHECK)
        put_copy(t, p->queue, CHECK, extent, staging, NULL);
    if (reason == CHECK && !in_order)
        synthetic_clFinish(t, 0, p->queue);
    bool done = snapshot_pieces(t, &(Place){p->queue, 1, &copied}, p, reason,
                                (Extent){staging, 0, extent.size});
    /* Later commands on other queues need not wait for this one in the program, only in a replay. */
    bool is_complete = ASK(int32_t, clGetEventInfo, copied, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_COMPLETE;
    if (reason == SAVE && done) {
        put_copy(t, p->queue, SAVE, extent, staging, &copied);
        if (is_complete)
            synthetic_clWaitForEvents(t, 0, 1, &copied);
        if (is_complete || in_order)
            release_in_trace(t, copied);
        else
            add_unfinished_read(copied);
    }
    release_in_trace(t, staging);
    real_clReleaseEvent(copied);
    real_clReleaseMemObject(staging);
    return done;
}

bool snapshot_extent(Thread *t, const Place *place, Reason reason, Extent extent)
{
    /* Commands from before this epoch are not in the trace, so their results must be. */
    static uint64_t drained_in;
    uint64_t epoch = LOAD(contents_epoch);
    if (reason == SAVE && __atomic_exchange_n(&drained_in, epoch, __ATOMIC_RELAXED) != epoch)
        drain_queues(t, NULL, false);
    if (extent.memory && needs_staging(extent.memory))
        return snapshot_staged(t, place, reason, extent);
    return snapshot_pieces(t, place, place, reason, extent);
}

/* A buffer's state: the ranges that have been saved through it or through its sub-buffers. */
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

static Ranges *saved_ranges(void *buffer)
{
    Object *object = find_object(buffer) ?: track_object(buffer, KIND_BUFFER);
    Saved *saved = object->state = object->state ?: allocate(sizeof *saved);
    object->free_state = free_saved;
    if (saved->epoch != contents_epoch)
        clear_ranges(&saved->ranges);
    saved->epoch = contents_epoch;
    return &saved->ranges;
}

/* No byte is saved twice: that would hide what the replay has computed there since. */
static bool save_rest(Thread *t, const Place *place, void *buffer, size_t origin, Ranges *saved,
                      size_t start, size_t end)
{
    if (start >= end)
        return true;
    Range wanted = {start, end - start, 0}, there = find_range(saved, wanted);
    if (there.size)
        return save_rest(t, place, buffer, origin, saved, start, there.start)
               && save_rest(t, place, buffer, origin, saved, there.start + there.size, end);
    if (!snapshot_extent(t, place, SAVE, (Extent){buffer, start - origin, wanted.size}))
        return false;
    add_range(saved, wanted);
    return true;
}

/* A sub-buffer is saved on its own: other queues may be at work in the rest of its parent. */
static bool save_buffer(Thread *t, const Place *place, void *buffer)
{
    void *parent = ASK(void *, clGetMemObjectInfo, buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
    Ranges *saved = saved_ranges(parent ?: buffer);
    Range part = {ASK(size_t, clGetMemObjectInfo, buffer, CL_MEM_OFFSET), extent_of(buffer).size, 0};
    if (!parent || parent_of(buffer))
        return save_rest(t, place, buffer, part.start, saved, part.start, part.start + part.size);
    /* The driver has forgotten the parent, so in the trace this is a buffer of its own. */
    if (find_range(saved, part).size) {
        put_gap(t, "sub-buffers overlap, and their parent was released before the attach");
        end_annotation(t);
        t->writing = true;
    }
    add_range(saved, part);
    return snapshot_extent(t, place, SAVE, extent_of(buffer));
}

static bool save_whole(Thread *t, const Place *place, const Object *object)
{
    void *memory = (void *)object->address;
    if (kind_of(object) == KIND_BUFFER)
        return save_buffer(t, place, memory);
    return kind_of(object) == KIND_IMAGE && snapshot_extent(t, place, SAVE, extent_of(memory));
}

static bool is_in_trace(const Object *object, uint64_t epoch)
{
    if (object->saved == epoch)
        return true;
    void *parent = parent_of((void *)object->address);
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
    void *backing = kind_of(object) == KIND_IMAGE ? parent_of(memory) : NULL;
    if (backing) { /* the image is another name for those bytes */
        snapshot_handle(t, backing, KIND_BUFFER);
        save_contents(t, place, backing);
    } else if (is_in_trace(object, epoch) || save_whole(t, place, object)) {
        STORE(object->saved, epoch);
    } else {
        mark_missing(t, "the contents of one of its %s could not be read before it",
              kind_of(object) == KIND_PIPE ? "pipes" : "memory objects");
    }
    end_snapshot();
}

void save_all_contents(Thread *t, const Place *place, void **memories, unsigned count)
{
    for (unsigned i = 0; memories && i < count && readable(t, memories + i, sizeof *memories); i++) {
        save_contents(t, place, memories[i]);
        if (memories[i] && find_object(memories[i]))
            find_object(memories[i])->is_lent = true;
    }
}

/* What the host writes into a mapped region reaches a replay only at the unmap. */
void check_contents(Thread *t, const Place *place, void *memory)
{
    if (is_mapped_for_writing(memory))
        return;
    begin_snapshot();
    snapshot_extent(t, place, CHECK, extent_of(memory));
    end_snapshot();
}

/* The size of a region that was mapped before the recording is not known. One byte or pixel stands
 * in for it, and the memory is saved again when it is next used. */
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
