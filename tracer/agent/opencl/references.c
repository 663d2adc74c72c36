/* A program may release a context, a program or a buffer, and go on using what it made from that.
 * The object lives on, but some drivers (Intel's CPU runtime) no longer answer queries about it.
 * So, where a snapshot may follow, each dependent object holds a reference to its owner. OpenCL
 * keeps the owner alive just as long, so no lifetime changes. */
#include "rules.h"

#include "ranges.h"

static Ranges tracked; /* one byte at each handle; the tags are Tracked */
static __thread void *being_counted __attribute__((tls_model("initial-exec")));

static Tracked *find_tracked(void *handle)
{
    return (Tracked *)find_range(&tracked, range_of(handle, 1)).tag;
}

/* Call these two with the state lock held. */
static Tracked *add_tracked(void *handle, unsigned kind)
{
    Tracked *object = allocate(sizeof *object);
    *object = (Tracked){.handle = handle, .kind = kind};
    add_range(&tracked, (Range){(uintptr_t)handle, 1, (uintptr_t)object});
    return object;
}

static void remove_tracked(Tracked *object) { remove_ranges(&tracked, range_of(object->handle, 1)); }

static Counting begin_counting(Thread *t, void *handle, int change)
{
    Counting counting = {.outer = being_counted};
    being_counted = handle;
    if (counting.outer == handle || (t && is_synthetic(t)) || !find_tracked(handle))
        return counting;
    lock_state();
    Tracked *object = find_tracked(handle);
    if (object && object->references && !(object->references += change)) {
        remove_tracked(object);
        counting.gone = object;
    }
    unlock_state();
    if (counting.gone && counting.gone->kind == KIND_QUEUE)
        unlist_queue(counting.gone);
    return counting;
}

Counting begin_retain(Thread *t, void *handle) { return begin_counting(t, handle, 1); }
Counting begin_release(Thread *t, void *handle) { return begin_counting(t, handle, -1); }
Counting begin_count_query(void *handle) { return begin_counting(NULL, handle, 0); }

static void retain_owner(void *owner, unsigned kind)
{
    Counting counting = begin_retain(NULL, owner);
    (kind == KIND_CONTEXT   ? real_clRetainContext
     : kind == KIND_PROGRAM ? real_clRetainProgram
                            : real_clRetainMemObject)(owner);
    end_counting(counting);
}

static void release_owner(Tracked *owner)
{
    void *handle = owner->handle;
    unsigned kind = owner->kind;
    lock_state();
    if (!--owner->dependents && !owner->references) {
        remove_tracked(owner);
        free(owner);
    }
    unlock_state();
    Counting counting = begin_release(NULL, handle);
    (kind == KIND_CONTEXT   ? real_clReleaseContext
     : kind == KIND_PROGRAM ? real_clReleaseProgram
                            : real_clReleaseMemObject)(handle);
    end_counting(counting);
}

void end_counting(Counting counting)
{
    being_counted = counting.outer;
    if (!counting.gone)
        return;
    if (counting.gone->owner)
        release_owner(counting.gone->owner);
    /* Dependents are left only if the program has released more references than it had. */
    if (!counting.gone->dependents)
        free(counting.gone);
}

void hide_our_references(Counting counting, void *handle, uint32_t *count)
{
    lock_state();
    Tracked *object = counting.outer == handle ? NULL : find_tracked(handle);
    if (object)
        *count -= object->dependents;
    unlock_state();
}

/* The lock keeps a callback from releasing it in between. */
bool retain_live_memory(void *memory)
{
    lock_state();
    Tracked *object = find_tracked(memory);
    bool is_live = object && object->references && is_memory(object->kind)
                   && real_clRetainMemObject(memory) == CL_SUCCESS;
    unlock_state();
    return is_live;
}

static bool may_need_snapshot(const Thread *t)
{
    return !t || (!is_synthetic(t) && (t->session->mid_run || t->session->keep_outputs));
}

void track_dependent(Thread *t, void *handle, unsigned kind, void *owner, unsigned owner_kind)
{
    if (!handle || !owner || !may_need_snapshot(t) || find_tracked(handle))
        return;
    retain_owner(owner, owner_kind);
    lock_state();
    Tracked *object = add_tracked(handle, kind);
    object->references = 1;
    object->owner = find_tracked(owner) ?: add_tracked(owner, owner_kind);
    object->owner->dependents++;
    unlock_state();
    if (kind == KIND_QUEUE)
        list_queue(object);
}

/* The program of a cloned kernel may have been released before the attach. */
void track_kernel(Thread *t, void *kernel)
{
    if (!kernel || !may_need_snapshot(t))
        return;
    void *program = ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM);
    if (program && ASK(void *, clGetProgramInfo, program, CL_PROGRAM_CONTEXT))
        track_dependent(t, kernel, KIND_KERNEL, program, KIND_PROGRAM);
}

void forget_drain(void *queue)
{
    lock_state();
    Tracked *object = find_tracked(queue);
    if (object)
        STORE(object->drained_in, 0);
    unlock_state();
}

/* It has at least one reference. If it has more, its next command lists it again. */
void track_older_queue(void *queue)
{
    lock_state();
    Tracked *object = find_tracked(queue) ? NULL : add_tracked(queue, KIND_QUEUE);
    if (object)
        object->references = 1;
    unlock_state();
    if (object)
        list_queue(object);
}
