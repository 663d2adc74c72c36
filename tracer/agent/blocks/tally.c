/* Works out what a block's summary needs of the block alone: see trace/summary.py. */
#include "blocks.h"

#include <stdlib.h>

enum { CLOSING, OPENING, REJECTED, CALLER, FACTS, LAUNCHES };

typedef struct {
    int64_t entries, failures, ns;
} Totals;

/* One of the rare things that the caller must hear of. Positions count the block's entries. */
typedef struct {
    int32_t kind, row, position;
} Event;

/* The call that a thread is in at one depth. */
typedef struct {
    int32_t row_plus_one, position;
} Open;

/* Sums up one thread's successful calls of one function, from this row on, that have no record
 * between entry and return. Gives their count. */
static inline size_t tally_repeats(const Columns *c, size_t first, size_t count, Totals *total)
{
    const uint8_t flags = c->flags[first], depth = c->depth[first];
    const uint16_t function = c->function[first];
    uint64_t ns = 0;
    size_t row = first;
    for (; row + 1 < count; row += 2) {
        if ((c->flags[row] ^ flags) | ((c->flags[row + 1] & (KIND_MASK | HAS_FACTS)) ^ RETURN) | c->value[row + 1]
            | (c->function[row] ^ function) | (c->function[row + 1] ^ function)
            | (c->depth[row] ^ depth) | (c->depth[row + 1] ^ depth) | c->thread[row] | c->thread[row + 1])
            break;
        ns += (uint64_t)c->time[row + 1] - c->time[row] - ((uint64_t)c->lag[row + 1] << LAG_SHIFT);
    }
    total->ns = (uint64_t)total->ns + ns;
    total->entries += (row - first) / 2;
    return (row - first) / 2;
}

/* `events` has room for two a record, and two more. Gives their count, or -1 if memory has run
 * out or a record names a function or a thread that is not there. */
EXPORTED int64_t offtrace_tally(const Columns *columns, size_t count, size_t threads, const bool *is_launch,
                                size_t functions, Totals *totals, Event *events)
{
    const Columns c = *columns;
    uint8_t depths = 0, all_flags = 0;
    EACH_ROW(count, depths |= c.depth[row]);
    const size_t stride = depths + 1;
    Open *lanes = calloc(threads * stride, sizeof *lanes);
    bool *has_called = calloc(threads, sizeof *has_called);
    Event *event = events;
    int32_t position = 0, launches = 0;
    size_t row = 0;
    for (; lanes && has_called && row < count && c.function[row] < functions && c.thread[row] < threads; row++) {
        const uint8_t flags = c.flags[row], kind = flags & KIND_MASK;
        const bool launch = is_launch[c.function[row]] & !(flags & INNER);
        Totals *total = &totals[c.function[row]];
        Open *open = &lanes[c.thread[row] * stride + c.depth[row]];
        const Open before = *open;
        const bool enters = kind == ENTRY, returns = kind == RETURN;
        all_flags |= flags;
        if (!enters && !returns)
            continue;
        const bool may_repeat = threads == 1 && enters && !before.row_plus_one && *has_called;
        const size_t repeats = may_repeat ? tally_repeats(&c, row, count, total) : 0;
        if (repeats) {
            launches += repeats * launch;
            position += repeats;
            row += 2 * repeats - 1;
            continue;
        }
        /* Threads' entries and returns come in no order, so the usual cases take no branch. */
        if (enters == (before.row_plus_one != 0))
            *event++ = enters ? (Event){OPENING, before.row_plus_one - 1, before.position} : (Event){CLOSING, row, 0};
        if (enters & !has_called[c.thread[row]]) {
            has_called[c.thread[row]] = true;
            *event++ = (Event){CALLER, c.thread[row], 0};
        }
        if (returns & (c.value[row] != 0)) {
            total->failures++;
            if (launch)
                *event++ = (Event){REJECTED, row, before.position};
        }
        const size_t entry = before.row_plus_one ? (size_t)before.row_plus_one - 1 : row;
        const uint64_t ns = (uint64_t)c.time[row] - c.time[entry] - ((uint64_t)c.lag[row] << LAG_SHIFT);
        total->ns = (uint64_t)total->ns + (ns & -(uint64_t)returns);
        total->entries += enters;
        launches += enters & launch;
        *open = (Open){(row + 1) & -(size_t)enters, position};
        position += enters;
    }
    for (const Open *open = lanes; row == count && open < lanes + threads * stride; open++)
        if (open->row_plus_one)
            *event++ = (Event){OPENING, open->row_plus_one - 1, open->position};
    if (all_flags & HAS_FACTS)
        *event++ = (Event){FACTS, 0, 0};
    *event++ = (Event){LAUNCHES, 0, launches};
    free(lanes);
    free(has_called);
    return row == count ? event - events : -1;
}
