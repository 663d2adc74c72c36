/* Sets of address ranges that do not overlap. Each function takes the state lock. */
#pragma once

typedef struct {
    uintptr_t start;
    size_t size; /* zero stands for no range */
    uintptr_t tag;
} Range;

typedef struct {
    void *tree;
} Ranges;

static inline Range range_of(const void *start, size_t size)
{
    return (Range){(uintptr_t)start, size, 0};
}

Range search_ranges(Ranges *ranges, uintptr_t start, size_t size);

/* A member that overlaps `range`, or that holds its start if it is empty. */
static inline Range find_range(Ranges *ranges, Range range)
{
    return LOAD(ranges->tree) ? search_ranges(ranges, range.start, range.size) : (Range){0};
}

/* Replaces the members that it overlaps. */
void add_range(Ranges *ranges, Range range);
void remove_ranges(Ranges *ranges, Range overlapping);
void clear_ranges(Ranges *ranges);
