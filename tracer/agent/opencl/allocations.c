/* Keeps the live allocations, and snapshots those that are older than the recording. */
#include "rules.h"

#include "ranges.h"

size_t host_visible_count;
uintptr_t lowest_allocated = UINTPTR_MAX, highest_allocated;

static Ranges ranges; /* their tags are allocations */
/* Allocations that are in the trace of `listed_for`; that are not; that were freed unrecorded. */
static Allocation made, unmade, outlived;
static uint64_t listed_for;

static void unlist(Allocation *a)
{
    if ((a->previous->next = a->next))
        a->next->previous = a->previous;
}

static void list_in(Allocation *list, Allocation *a)
{
    a->previous = list;
    if ((a->next = list->next))
        a->next->previous = a;
    list->next = a;
}

static Allocation *find_allocation(const void *address)
{
    return (Allocation *)find_range(&ranges, range_of(address, 0)).tag;
}

/* A kernel may be given the end of an array, which is one past its allocation. */
Allocation *find_pointee(const void *pointer)
{
    return find_allocation(pointer) ?: find_allocation((const void *)((uintptr_t)pointer - 1));
}

static Allocation copy_found(Allocation *find(const void *), const void *address)
{
    if (!may_be_pointer((uintptr_t)address))
        return (Allocation){0};
    lock_state();
    Allocation *found = find(address), copy = found ? *found : (Allocation){0};
    unlock_state();
    return copy;
}

Allocation allocation_at(const void *address) { return copy_found(find_allocation, address); }
Allocation pointee_of(const void *pointer) { return copy_found(find_pointee, pointer); }

static void drop(Thread *t, Allocation *a)
{
    remove_ranges(&ranges, range_of(a->start, a->size));
    unlist(a);
    unexpose(a);
    free(a->watch);
    host_visible_count -= is_host_visible(a);
    if (!t && a->made_in == this_segment && selects_kernels())
        list_in(&outlived, a);
    else
        free(a);
}

void remember_allocation(Thread *t, Allocation allocation)
{
    Allocation *a = allocate(sizeof *a);
    *a = allocation;
    a->made_in = t ? t->segment : 0;
    a->saved = t ? LOAD(contents_epoch) : 0;
    watch_if_on_cpu(t, a);
    lock_state();
    /* Memory that was never freed goes with its context. */
    for (Range stale; (stale = find_range(&ranges, range_of(a->start, a->size))).size;)
        drop(t, (Allocation *)stale.tag);
    list_in(a->made_in == this_segment ? &made : &unmade, a);
    add_range(&ranges, (Range){(uintptr_t)a->start, a->size, (uintptr_t)a});
    lowest_allocated = LESSER(lowest_allocated, (uintptr_t)a->start);
    if ((uintptr_t)a->start + a->size > highest_allocated)
        highest_allocated = (uintptr_t)a->start + a->size;
    host_visible_count += is_host_visible(a);
    unlock_state();
}

void forget_allocation(Thread *t, void *start)
{
    Allocation freed = allocation_at(start);
    if (!freed.size || freed.start != start)
        return;
    begin_snapshot(); /* a launch on another thread may be reading it, if it is exposed */
    if (t)
        disown(t, span(freed.start, freed.size));
    lock_state();
    Allocation *a = find_allocation(start);
    if (a)
        drop(t, a);
    unlock_state();
    end_snapshot();
}

bool is_coarse_svm(const void *address)
{
    Allocation a = allocation_at(address);
    return a.size && !is_host_visible(&a) && !a.buffer;
}

void capture_svm_map(Thread *t, const Command *command, uint64_t flags, Region region)
{
    if (is_coarse_svm(region.start))
        capture_map(t, command, NULL, flags, region);
}

void expose_all(void)
{
    lock_state();
    for (Allocation *a = made.next; a; a = a->next)
        expose(a);
    unlock_state();
}

/* Takes the next allocation that was made or freed without a record, and says which. */
static bool take_difference(void *context, Allocation *copy, bool *is_gone)
{
    lock_state();
    for (Allocation *a = made.next, *next; listed_for != this_segment && a; a = next) {
        next = a->next;
        if (a->made_in != this_segment) {
            unlist(a);
            list_in(&unmade, a);
        }
    }
    listed_for = this_segment;
    Allocation *a = outlived.next;
    for (Allocation *other = unmade.next; !a && other; other = other->next)
        a = other->context == context ? other : NULL;
    if (a) {
        *copy = *a;
        *is_gone = a == outlived.next;
        unlist(a);
        a->made_in = this_segment;
        a->saved = a->hashed_in = 0;
        *is_gone ? free(a) : list_in(&made, a);
    }
    unlock_state();
    return a;
}

static void put_allocation(Thread *t, const Allocation *a)
{
    if (a->buffer)
        snapshot_handle(t, a->buffer, KIND_BUFFER);
    else if (a->kind == SVM)
        synthetic_clSVMAlloc(t, a->start, a->context, a->flags, a->size, a->alignment);
    else if (a->kind == HOST_USM)
        synthetic_clHostMemAllocINTEL(t, a->start, a->context, NULL, a->size, a->alignment, NULL);
    else
        (a->kind == DEVICE_USM ? synthetic_clDeviceMemAllocINTEL : synthetic_clSharedMemAllocINTEL)(
            t, a->start, a->context, a->device, NULL, a->size, a->alignment, NULL);
}

/* With `--kernel`, the program's own release is not in the trace. */
static void release_buffer(Thread *t, const Allocation *a)
{
    Object *object = find_object(a->buffer);
    if (object && object->made && kind_of(object) == KIND_BUFFER && a->made_in == this_segment)
        release_in_trace(t, a->buffer);
}

/* All of them, since any data and any argument may point into any of them. */
void snapshot_allocations(Thread *t, void *context)
{
    if (!has_allocations() || t->segment != this_segment)
        return;
    begin_snapshot();
    Allocation a;
    for (bool is_gone; take_difference(context, &a, &is_gone);) {
        if (!is_gone)
            put_allocation(t, &a);
        else if (a.buffer)
            release_buffer(t, &a);
        else if (a.made_in == this_segment && is_made(a.context, KIND_CONTEXT))
            (is_usm(&a) ? synthetic_clMemFreeINTEL : synthetic_clSVMFree)(t, NULL, a.context, a.start);
    }
    end_snapshot();
}

static void mark_saved(const void *address, uint64_t epoch)
{
    lock_state();
    Allocation *a = find_allocation(address);
    if (a)
        a->saved = epoch;
    unlock_state();
}

bool save_svm(Thread *t, const Place *place, const void *address)
{
    if (place)
        adopt_for_queue(t, place->queue, &address, sizeof address);
    void *context = allocation_at(address).context;
    if (!context || t->segment != this_segment)
        return false;
    begin_snapshot();
    snapshot_allocations(t, context);
    uint64_t epoch = LOAD(contents_epoch);
    Allocation a = allocation_at(address);
    if (place && a.buffer) {
        save_contents(t, place, a.buffer);
    } else if (place && a.size && !is_host_visible(&a) && a.saved != epoch && !t->session->calls_only) {
        if (snapshot_extent(t, place, SAVE, (Extent){NULL, (size_t)a.start, a.size}))
            mark_saved(address, epoch);
        else
            mark_missing(t, "the shared memory at %p could not be read before it", a.start);
    }
    end_snapshot();
    return true;
}

void require_svm(Thread *t, const Place *place, const void *address)
{
    if (address && !save_svm(t, place, pointee_of(address).start ?: address))
        mark_missing(t, "the shared memory at %p is from before the attach or from malloc, so its extent "
                 "is not known", address);
}

void require_all_svm(Thread *t, const Place *place, void *const *addresses, size_t count)
{
    for (size_t i = 0; addresses && i < count && readable(t, addresses + i, sizeof *addresses); i++)
        require_svm(t, place, addresses[i]);
}
