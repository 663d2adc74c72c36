#include <search.h> /* first: it has an ENTRY of its own */

#include "agent.h"
#include "ranges.h"

/* Ranges that overlap compare equal. */
static int compare(const void *left, const void *right)
{
    const Range *a = left, *b = right;
    return a->start < b->start ? -(b->start - a->start >= (a->size ?: 1))
                               : a->start - b->start >= (b->size ?: 1);
}

Range search_ranges(Ranges *ranges, uintptr_t start, size_t size)
{
    Range range = {start, size, 0};
    lock_state();
    Range **node = tfind(&range, &ranges->tree, compare);
    Range found = node ? **node : (Range){0};
    unlock_state();
    return found;
}

void remove_ranges(Ranges *ranges, Range overlapping)
{
    lock_state();
    for (Range **node; (node = tfind(&overlapping, &ranges->tree, compare));) {
        Range *old = *node;
        tdelete(old, &ranges->tree, compare);
        free(old);
    }
    unlock_state();
}

void add_range(Ranges *ranges, Range range)
{
    Range *member = memcpy(allocate(sizeof range), &range, sizeof range);
    lock_state();
    remove_ranges(ranges, range);
    tsearch(member, &ranges->tree, compare);
    unlock_state();
}

void clear_ranges(Ranges *ranges) { remove_ranges(ranges, (Range){.size = SIZE_MAX}); }
