/* Shared virtual memory. The host uses a fine-grained allocation with no call at all, so a launch
 * counts as a write of each one that it can reach, and then a non-blocking read. */
#include "rules.h"

#include "ranges.h"

typedef struct Allocation {
    struct Allocation *next, *previous;
    uint8_t *start;
    size_t size;
    void *context;
    uint64_t flags;
    unsigned alignment;
    uint64_t made_in;
    uint64_t saved; /* the epoch of its contents in the trace */
} Allocation;

static Ranges ranges; /* their tags are allocations */
static bool any_allocated;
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
    return LOAD(any_allocated) ? (Allocation *)find_range(&ranges, range_of(address, 0)).tag : NULL;
}

/* A copy, since another thread may free it. Its size is zero if there is none. */
static Allocation allocation_at(const void *address)
{
    if (!LOAD(any_allocated))
        return (Allocation){0};
    lock_state();
    Allocation *found = find_allocation(address), copy = found ? *found : (Allocation){0};
    unlock_state();
    return copy;
}

/* A kernel may be given the end of an array, which is one past its allocation. */
static const void *inside(const void *pointer)
{
    const void *last = (const void *)((uintptr_t)pointer - 1);
    return pointer && !allocation_at(pointer).size && allocation_at(last).size ? last : pointer;
}

static bool is_fine(Allocation a) { return a.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER; }

void remember_svm(Thread *t, void *context, void *start, size_t size, uint64_t flags,
                  unsigned alignment)
{
    Allocation *a = allocate(sizeof *a);
    *a = (Allocation){.start = start, .size = size, .context = context, .flags = flags,
                      .alignment = alignment, .made_in = t ? t->segment : 0,
                      .saved = t ? LOAD(contents_epoch) : 0};
    lock_state();
    list_in(a->made_in == this_segment ? &made : &unmade, a);
    add_range(&ranges, (Range){(uintptr_t)start, size, (uintptr_t)a});
    STORE(any_allocated, true);
    unlock_state();
}

void forget_svm(Thread *t, void *start)
{
    Allocation freed = allocation_at(start);
    if (!freed.size)
        return;
    if (t)
        disown(t, span(freed.start, freed.size));
    lock_state();
    Allocation *a = find_allocation(start);
    if (a) {
        remove_ranges(&ranges, range_of(a->start, a->size));
        unlist(a);
        if (!t && a->made_in == this_segment && selects_kernels())
            list_in(&outlived, a);
        else
            free(a);
    }
    unlock_state();
}

bool is_coarse_svm(const void *address)
{
    Allocation allocation = allocation_at(address);
    return allocation.size && !is_fine(allocation);
}

void capture_svm_map(Thread *t, const Command *command, uint64_t flags, Region region)
{
    if (is_coarse_svm(region.start))
        capture_map(t, command, NULL, flags, region);
}

void bind_svm(Thread *t, void *kernel, int index, void *const *pointers, size_t count)
{
    KernelState *state = kernel_state(kernel);
    state->shares = true;
    for (size_t i = 0; t && i < count; i++) {
        if (!pointers[i] || allocation_at(inside(pointers[i])).size)
            continue;
        if (!t->session->mid_run)
            put_gap(t, "a kernel is given a plain host pointer (system SVM), of unknown extent");
        t = t->session->mid_run ? NULL : t; /* its launches will say what is missing */
    }
    if (index == INDIRECT)
        store_argument(t, &state->indirect, VALUE, pointers, count * sizeof *pointers);
    else
        remember_argument(t, kernel, index, SHARED, pointers, sizeof *pointers);
}

Region shared_region(KernelState *state, size_t i, bool only_fine)
{
    Allocation a = pointer_at(state, i) ? allocation_at(inside(pointer_at(state, i))) : (Allocation){0};
    bool is_new = is_fine(a) || !only_fine;
    for (size_t earlier = 0; is_new && earlier < i; earlier++)
        is_new = (size_t)((const uint8_t *)inside(pointer_at(state, earlier)) - a.start) >= a.size;
    return span(a.start, is_new ? a.size : 0);
}

bool capture_shared_inputs(Thread *t, void *kernel)
{
    KernelState *state = LOAD(any_allocated) ? known_kernel(kernel) : NULL;
    bool shares = false;
    for (size_t i = 0; state && i < pointer_count(state); i++) {
        Region region = shared_region(state, i, true);
        if (region.width && !shares)
            settle(t, NULL);
        if (region.width && !is_awaited(region))
            put_memory(t, "input", region, 0);
        shares |= region.width;
    }
    return shares;
}

void expect_shared_outputs(Thread *t, const Command *command, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    for (size_t i = 0; i < pointer_count(state); i++) {
        Region region = shared_region(state, i, true);
        if (region.width)
            follow(t, command, AWAIT_OUTPUT, region, 0);
    }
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
        *a = (Allocation){.start = a->start, .size = a->size, .context = a->context,
                          .flags = a->flags, .alignment = a->alignment, .made_in = this_segment};
        *is_gone ? free(a) : list_in(&made, a);
    }
    unlock_state();
    return a;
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
    void *context = allocation_at(address).context;
    if (!context || t->session != session)
        return false;
    begin_snapshot();
    /* Every allocation of the context: the contents may point into any of them. */
    Allocation a;
    for (bool is_gone; take_difference(context, &a, &is_gone);) {
        if (!is_gone)
            synthetic_clSVMAlloc(t, a.start, a.context, a.flags, a.size, a.alignment);
        else if (a.made_in == this_segment && is_made(a.context, KIND_CONTEXT))
            synthetic_clSVMFree(t, NULL, a.context, a.start);
    }
    uint64_t epoch = LOAD(contents_epoch);
    a = allocation_at(address);
    if (place && a.size && !is_fine(a) && a.saved != epoch && !t->session->calls_only) {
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
    if (address && !save_svm(t, place, inside(address)))
        mark_missing(t, "the shared memory at %p is from before the attach or from malloc, so its extent "
                 "is not known", address);
}

void require_all_svm(Thread *t, const Place *place, void *const *addresses, size_t count)
{
    for (size_t i = 0; addresses && i < count && readable(t, addresses + i, sizeof *addresses); i++)
        require_svm(t, place, addresses[i]);
}

/* Fine-grained allocations are outputs of every launch already. */
void check_svm(Thread *t, const Place *place, KernelState *state)
{
    for (size_t i = 0; i < pointer_count(state); i++) {
        Region bytes = shared_region(state, i, false);
        if (bytes.width && is_coarse_svm(bytes.start))
            snapshot_extent(t, place, CHECK, (Extent){NULL, (size_t)bytes.start, bytes.width});
    }
}
