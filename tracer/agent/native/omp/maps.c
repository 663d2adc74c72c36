/* Works out what the runtime does for one map, and captures the host bytes that this involves.
 *
 * Reference counts are not modelled. Data goes to a block that was absent before the call, and
 * comes from one that is absent after it. */
#include "rules.h"

#define IS(map, bit) ((map)->type & OMP_TGT_MAPTYPE_##bit)

typedef struct {
    uint64_t offset, count, stride;
} Dimension;

static void capture(Thread *t, const char *role, Range range)
{
    if (range.size)
        put_memory(t, role, span((const void *)range.start, range.size), 0);
}

static void send(Thread *t, Map *map, Range range)
{
    map->effects |= EFFECT_SENT;
    capture(t, "input", range);
}

static Range bytes_of(const Map *map)
{
    return range_of(map->begin, map->size > 0 ? map->size : 0);
}

/* The host reads and writes shared memory with no call, so a launch counts as both. */
static void reach_shared(Thread *t, const Construct *c, Map *map)
{
    if (c->kind == LAUNCH)
        capture(t, "input", map->written = shared_at(map->begin));
}

/* Also those that the launch's data points to, as a lambda's captures do, and so on from them.
 * Each becomes a map that the runtime never sees. */
void reach_stored_shared(Thread *t, Construct *c)
{
    Ranges seen = {0};
    for (size_t i = 0; i < c->map_count; i++)
        if (c->maps[i].written.size)
            add_range(&seen, c->maps[i].written);
    for (size_t i = 0; i < c->map_count; i++) {
        Range bytes = c->maps[i].effects & EFFECT_SENT ? bytes_of(&c->maps[i]) : c->maps[i].written;
        if (!readable(t, (void *)bytes.start, bytes.size))
            continue;
        for (Range block; (block = next_shared_in(&bytes)).size;) {
            if (find_range(&seen, block).size)
                continue;
            add_range(&seen, block);
            capture(t, "input", append_map(c, (Map){.written = block})->written);
        }
    }
    clear_ranges(&seen);
}

/* Runtimes differ in which elements they pick, so all that they could pick is captured. */
static void update_strided(Thread *t, const Construct *c, Map *map)
{
    const Dimension *dimensions = map->begin;
    if (map->size < 1 || !readable(t, dimensions, map->size * sizeof *dimensions))
        return;
    Range reach = range_of(map->base, dimensions[map->size - 1].stride);
    size_t moved = reach.size;
    for (const Dimension *d = dimensions; d < dimensions + map->size; d++) {
        reach.size += (d->offset + d->count - 1) * d->stride;
        moved *= d->count;
    }
    capture(t, "input", range_of(dimensions, map->size * sizeof *dimensions));
    map->block = moved ? block_at(c->device, reach) : (Range){0};
    if (map->block.size) {
        uintptr_t end = LESSER(reach.start + reach.size, map->block.start + map->block.size);
        reach.start = reach.start > map->block.start ? reach.start : map->block.start;
        reach.size = end - reach.start;
        capture(t, "input", reach);
        map->effects = EFFECT_FOUND | (IS(map, TO) ? EFFECT_SENT : EFFECT_RECEIVED);
        map->written = IS(map, FROM) ? reach : (Range){0};
    }
    begin_note(t, "strided", 2);
    key_uint(t, "item", map - c->maps);
    key_uint(t, "size", moved);
}

static void update(Thread *t, Map *map)
{
    Range range = bytes_of(map), block = map->block;
    if (!range.size || range.start < block.start
        || range.start + range.size > block.start + block.size)
        return;
    if (IS(map, TO))
        send(t, map, range);
    if (IS(map, FROM)) {
        map->effects |= EFFECT_RECEIVED;
        map->written = range;
    }
}

static void enter_map(Thread *t, Construct *c, Map *map)
{
    Range range = bytes_of(map);
    bool is_new = map->block.size && (map->uncounted || !(map->effects & EFFECT_FOUND));
    if (!map->block.size && (!unified_memory || IS(map, CLOSE))) {
        add_range(&c->fresh, map->block = range);
        map->effects |= EFFECT_ALLOCATED;
        is_new = true;
    } else if (is_new && !map->uncounted) {
        bool is_item = map < c->maps + c->lists.count;
        map->repeats = (is_item && !is_member(map)) || IS(map, PTR_AND_OBJ);
    }
    if (IS(map, TO) && map->block.size && (IS(map, ALWAYS) || (is_new && !map->repeats)))
        send(t, map, range);
    else if (map->repeats && IS(map, TO))
        capture(t, "input", range);
}

void before_map(Thread *t, Construct *c, Map *map)
{
    if (IS(map, LITERAL)) {
        reach_shared(t, c, map);
        return;
    }
    size_t pointer_size = IS(map, ATTACH) ? (size_t)map->size : sizeof(void *);
    if (map->enters && (IS(map, ATTACH) || IS(map, PTR_AND_OBJ)))
        capture(t, "input", range_of(map->base, pointer_size));
    if (IS(map, PRIVATE) && IS(map, TO) && !IS(map, ATTACH))
        send(t, map, bytes_of(map));
    if (IS(map, PRIVATE) || IS(map, ATTACH) || map->has_mapper)
        return;
    if (IS(map, NON_CONTIG)) {
        update_strided(t, c, map);
        return;
    }
    map->block = find_range(&c->fresh, bytes_of(map));
    if (!map->block.size && (map->block = block_at(c->device, bytes_of(map))).size)
        map->effects |= EFFECT_FOUND;
    if (c->kind == DATA_UPDATE)
        update(t, map);
    else if (map->size > 0 && map->enters)
        enter_map(t, c, map);
    else if (!map->block.size)
        reach_shared(t, c, map);
    /* If these bytes are not copied back after all, the output is what the host holds now. */
    if (map->leaves && IS(map, FROM) && (map->repeats || map->uncounted))
        capture(t, "input", bytes_of(map));
}

static void leave_map(Construct *c, Map *map, Ranges *freed)
{
    bool gone = find_range(freed, map->block).size;
    if (!gone && !still_mapped(c->device, map->block)) {
        add_range(freed, map->block);
        map->effects |= EFFECT_FREED;
        gone = true;
    }
    if (IS(map, FROM) && map->size > 0 && (gone || map->uncounted || IS(map, ALWAYS))) {
        map->effects |= map->repeats && !IS(map, ALWAYS) ? 0 : EFFECT_RECEIVED;
        map->written = bytes_of(map);
    }
}

void after_map(Thread *t, Construct *c, Map *map, Ranges *freed)
{
    if (map->leaves && map->block.size)
        leave_map(c, map, freed);
    if (map->effects & EFFECT_ALLOCATED && !(map->effects & EFFECT_FREED)) {
        remember_block(c->device, map->block);
        note_block(t, c->device, map->block);
    }
    capture(t, "output", map->written);
}
