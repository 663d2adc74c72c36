/* The runtime does not list what omp_target_alloc and its kin have given out. */
#include "rules.h"

static Ranges ranges; /* their tags are allocations */
static Raw list = {.next = &list, .previous = &list};

static Raw *find(const void *address) { return (Raw *)find_range(&ranges, range_of(address, 0)).tag; }

void track_allocation(Thread *t, Raw allocation)
{
    Raw *a = memcpy(allocate(sizeof *a), &allocation, sizeof *a);
    a->made_in = t ? t->segment : 0;
    lock_state();
    forget_saved(range_of(a->start, a->size));
    a->next = &list;
    a->previous = list.previous;
    a->previous->next = list.previous = a;
    add_range(&ranges, (Range){(uintptr_t)a->start, a->size, (uintptr_t)a});
    unlock_state();
}

void untrack_allocation(void *start)
{
    lock_state();
    Raw *a = find(start);
    if (a) {
        remove_ranges(&ranges, range_of(a->start, a->size));
        a->previous->next = a->next;
        a->next->previous = a->previous;
    }
    free(a);
    unlock_state();
}

Raw allocation_holding(const void *address)
{
    lock_state();
    Raw *found = find(address), copy = found ? *found : (Raw){0};
    unlock_state();
    return copy;
}

bool adopt_allocation(void *start, size_t size, int device)
{
    if (find_range(&ranges, range_of(start, size)).size)
        return false;
    track_allocation(NULL, (Raw){.start = start, .size = size, .device = device, .is_partial = true,
                                 .make = synthetic_omp_target_alloc,
                                 .free = synthetic_omp_target_free});
    return true;
}

Raw *list_allocations(size_t *count, bool claim)
{
    lock_state();
    *count = 0;
    for (Raw *a = list.next; a != &list; a = a->next)
        ++*count;
    Raw *copies = allocate(*count * sizeof *copies), *copy = copies;
    for (Raw *a = list.next; a != &list; a = a->next) {
        *copy++ = *a;
        if (claim) {
            a->made_in = this_segment;
            a->defined = true;
        }
    }
    unlock_state();
    return copies;
}
