/* Shared virtual memory. The host uses a fine-grained allocation with no call at all, so a launch
 * counts as a write of each one that it can reach, and then a non-blocking read. */
#include <search.h> /* first: it has an ENTRY of its own */

#include "rules.h"

typedef struct {
    const uint8_t *start;
    size_t size;
    bool fine;
} Allocation;

static void *allocations; /* a search tree */
static bool any_allocated;

/* Ranges that overlap compare equal. */
static int compare(const void *left, const void *right)
{
    const Allocation *a = left, *b = right;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

/* Its size is zero if there is none. */
static Allocation allocation_at(const void *address)
{
    Allocation found = {0};
    if (!LOAD(any_allocated))
        return found;
    lock_state();
    Allocation **node = tfind(&(Allocation){.start = address, .size = 1}, &allocations, compare);
    if (node)
        found = **node;
    unlock_state();
    return found;
}

static void remove_overlapping(Allocation range)
{
    lock_state();
    for (Allocation **node; (node = tfind(&range, &allocations, compare));) {
        Allocation *old = *node;
        tdelete(old, &allocations, compare);
        free(old);
    }
    unlock_state();
}

void remember_svm(void *start, size_t size, uint64_t flags)
{
    Allocation *allocation = allocate(sizeof *allocation);
    *allocation = (Allocation){start, size, flags & CL_MEM_SVM_FINE_GRAIN_BUFFER};
    lock_state();
    remove_overlapping(*allocation);
    tsearch(allocation, &allocations, compare);
    STORE(any_allocated, true);
    unlock_state();
}

void forget_svm(Thread *t, void *start)
{
    Allocation allocation = allocation_at(start);
    if (!allocation.size)
        return;
    disown(t, span(allocation.start, allocation.size));
    remove_overlapping(allocation);
}

bool is_coarse_svm(const void *address)
{
    Allocation allocation = allocation_at(address);
    return allocation.size && !allocation.fine;
}

void capture_svm_map(Thread *t, const Command *command, uint64_t flags, Region region)
{
    if (is_coarse_svm(region.start))
        capture_map(t, command, NULL, flags, region);
}

static KernelState *state_of(void *kernel)
{
    Object *object = find_object(kernel);
    return object && kind_of(object) == KIND_KERNEL ? object->state : NULL;
}

void bind_svm(Thread *t, void *kernel, int index, void *const *pointers, size_t count)
{
    KernelState *old = state_of(kernel);
    if (!old)
        return;
    KernelState *state = allocate(sizeof *old + (old->pointer_count + count) * sizeof *old->pointers);
    *state = (KernelState){old->asked, old->takes_value, 0};
    for (size_t i = 0; i < old->pointer_count; i++)
        if (old->pointers[i].index != index)
            state->pointers[state->pointer_count++] = old->pointers[i];
    for (size_t i = 0; i < count; i++) {
        Allocation allocation = allocation_at(pointers[i]);
        if (pointers[i] && !allocation.size)
            put_gap(t, "a kernel is given a plain host pointer (system SVM), of unknown extent");
        if (allocation.fine) {
            state->pointers[state->pointer_count].index = index;
            state->pointers[state->pointer_count++].address = (void *)allocation.start;
        }
    }
    find_object(kernel)->state = state;
    free(old);
}

/* The allocation behind the kernel's i-th pointer, unless an earlier one has named it. */
static Region shared_region(const KernelState *state, size_t i)
{
    Allocation allocation = allocation_at(state->pointers[i].address);
    for (size_t earlier = 0; earlier < i; earlier++)
        allocation.fine &= state->pointers[earlier].address != state->pointers[i].address;
    return span(allocation.start, allocation.fine ? allocation.size : 0);
}

bool capture_shared_inputs(Thread *t, void *kernel)
{
    KernelState *state = LOAD(any_allocated) ? state_of(kernel) : NULL;
    if (!state || !state->pointer_count)
        return false;
    settle(t, NULL);
    for (size_t i = 0; i < state->pointer_count; i++) {
        Region region = shared_region(state, i);
        if (region.width && !is_awaited(region))
            put_memory(t, "input", region, 0);
    }
    return true;
}

void expect_shared_outputs(Thread *t, const Command *command, void *kernel)
{
    KernelState *state = state_of(kernel);
    for (size_t i = 0; i < state->pointer_count; i++) {
        Region region = shared_region(state, i);
        if (region.width)
            follow(t, command, AWAIT_OUTPUT, region, 0);
    }
}
