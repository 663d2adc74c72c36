/* Merges the records of several threads by their times. */
#include "blocks.h"

enum { LANE_BITS = 16, PREFETCHED_HEADS = 64 };

static const uint64_t EMPTY = UINT64_MAX, LATEST = (1ull << (63 - LANE_BITS)) - 1;

/* Consecutive records in one ring. */
typedef struct {
    const Head *next, *end;
    uint64_t payload_end; /* of the record before */
    uint64_t thread;
} Lane;

typedef struct {
    const void *start;
    uint64_t size;
} Piece;

/* The least key is that of the earliest record, and among equal ones that of the first lane. */
static inline uint64_t key_of(const Lane *lane, uint64_t number, int64_t origin)
{
    if (lane->next == lane->end)
        return EMPTY;
    int64_t since = lane->next->time - origin;
    uint64_t time = since < 0 ? 0 : since;
    return (time < LATEST ? time : LATEST) << LANE_BITS | number;
}

/* Times never decrease, even where a thread has moved to a core whose counter is slightly behind. */
static inline void take_head(const Columns *c, size_t row, Lane *lane, int64_t *time)
{
    const Head head = *lane->next++;
    __builtin_prefetch(lane->next + PREFETCHED_HEADS);
    c->time[row] = *time = head.time > *time ? head.time : *time;
    c->lag[row] = head.lag;
    c->value[row] = head.value;
    c->function[row] = head.function;
    c->flags[row] = head.flags;
    c->depth[row] = head.depth;
    c->thread[row] = lane->thread;
    c->size[row] = head.payload_end - lane->payload_end;
    lane->payload_end = head.payload_end;
}

static void take_all(Lane lane, const Columns c, size_t count)
{
    int64_t time = INT64_MIN;
    for (size_t row = 0; row < count; row++)
        take_head(&c, row, &lane, &time);
}

/* `tree` has room for four keys a lane. */
EXPORTED void offtrace_merge(Lane *lanes, size_t lane_count, uint64_t *tree, const Columns *columns, size_t count)
{
    const Columns c = *columns;
    if (lane_count == 1)
        return take_all(*lanes, c, count);
    int64_t origin = INT64_MAX;
    size_t leaves = 1;
    while (leaves < lane_count)
        leaves *= 2;
    for (size_t i = 0; i < lane_count; i++)
        origin = lanes[i].next->time < origin ? lanes[i].next->time : origin;
    for (size_t i = 0; i < leaves; i++)
        tree[leaves + i] = i < lane_count ? key_of(&lanes[i], i, origin) : EMPTY;
    for (size_t i = leaves - 1; i; i--)
        tree[i] = tree[2 * i] < tree[2 * i + 1] ? tree[2 * i] : tree[2 * i + 1];

    uint64_t least = tree[1];
    int64_t time = origin;
    for (size_t row = 0; row < count; row++) {
        size_t number = least & ((1 << LANE_BITS) - 1);
        Lane *lane = &lanes[number];
        take_head(&c, row, lane, &time);
        least = key_of(lane, number, origin);
        for (size_t node = leaves + number; node > 1; node /= 2) {
            tree[node] = least;
            least = tree[node ^ 1] < least ? tree[node ^ 1] : least;
        }
    }
}

EXPORTED void offtrace_join(const Piece *pieces, size_t count, uint8_t *joined)
{
    for (const Piece *piece = pieces; piece < pieces + count; piece++)
        joined = mempcpy(joined, piece->start, piece->size);
}
