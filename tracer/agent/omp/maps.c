/* Works out what the runtime does for one map, and captures the host bytes that this involves.
 *
 * Data goes to a block that was absent before the call, and comes from one that is absent after it.
 * Reference counts only decide between items that share a block. */
#include "rules.h"

#define IS(map, bit) ((map)->type & OMP_TGT_MAPTYPE_##bit)

typedef struct {
    uint64_t offset, count, stride;
} Dimension;

/* The block there that this call has ALLOCATED, or FREED. */
static inline Range block_with(Construct *c, unsigned effect, Range range)
{
    for (const Map *map = c->maps; map < c->maps + LESSER(c->map_count, FEW_MAPS); map++)
        if (map->effects & effect && ranges_overlap(map->block, range))
            return map->block;
    Ranges *later = effect == EFFECT_FREED ? &c->freed : &c->fresh;
    return c->map_count > FEW_MAPS ? find_range(later, range) : (Range){0};
}

static void mark_block(Construct *c, Map *map, unsigned effect)
{
    map->effects |= effect;
    if (map - c->maps >= FEW_MAPS)
        add_range(effect == EFFECT_FREED ? &c->freed : &c->fresh, map->block);
}

static inline void capture(Thread *t, const char *role, Range range)
{
    if (range.size)
        put_span(t, role, (const void *)range.start, range.size);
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

static Range pointer_of(const Map *map)
{
    return range_of(map->base, IS(map, ATTACH) ? (size_t)map->size : sizeof(void *));
}

/* Whether the runtime adds it to its block's count. A member is counted by its parent. */
static bool is_counted(const Map *map)
{
    return map->block.size && !map->uncounted && (!is_member(map) || IS(map, PTR_AND_OBJ));
}

static uintptr_t base_of(Thread *t, const Map *map)
{
    bool is_indirect = IS(map, PTR_AND_OBJ) && readable(t, map->base, sizeof(void *));
    return (uintptr_t)(is_indirect ? *(void **)map->base : map->base);
}

static Range mapped_at(const Thread *t, Construct *c, Range range)
{
    Range fresh = block_with(c, EFFECT_ALLOCATED, range);
    return fresh.size ? fresh : block_at(c->device, range, is_certain(t));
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
            capture(t, "input", append_map(c)->written = block);
        }
    }
    clear_ranges(&seen);
}

/* Each piece of a strided section is looked up alone, so they may lie in several blocks. */
static uintptr_t end_of_mapped(const Thread *t, const Construct *c, Range block, uintptr_t limit)
{
    uintptr_t end;
    do
        end = LESSER(block.start + block.size, limit);
    while (end < limit && (block = block_at(c->device, (Range){end, limit - end, 0}, is_certain(t))).size);
    return end;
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
    map->block = moved ? first_block_in(c->device, reach, is_certain(t)) : (Range){0};
    if (map->block.size) {
        uintptr_t end = end_of_mapped(t, c, map->block, reach.start + reach.size);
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
    Range range = bytes_of(map);
    if (!range.size || !is_within(range, map->block))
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
        map->block = range;
        mark_block(c, map, EFFECT_ALLOCATED);
        if (!is_counted(map))
            distrust_blocks();
        is_new = true;
    } else if (is_new && !map->uncounted) {
        bool is_item = map < c->maps + c->lists.count;
        map->repeats = (is_item && !is_member(map)) || IS(map, PTR_AND_OBJ);
    }
    if (IS(map, TO) && map->block.size && (IS(map, ALWAYS) || (is_new && !map->repeats)))
        send(t, map, range);
    /* A block that another thread's call holds may be gone before the runtime looks for it. */
    else if (IS(map, TO) && (map->repeats || map->block.tag & UNSEEN))
        capture(t, "input", range);
}

/* The runtime maps the pointer too. Unless it is a member's, it is never unmapped. */
static void enter_pointer(const Thread *t, Construct *c, const Map *map)
{
    if (is_certain(t) && (!is_member(map) || !mapped_at(t, c, range_of(map->base, 0)).size))
        distrust_blocks();
}

/* Flattened, so that ranges stay in registers. */
__attribute__((flatten)) void before_map(Thread *t, Construct *c, Map *map)
{
    if (IS(map, LITERAL)) {
        reach_shared(t, c, map);
        return;
    }
    if (IS(map, FROM) && sanitizes(t))
        release_watched_ranges(t, IS(map, NON_CONTIG) ? ALL_MEMORY : bytes_of(map));
    bool is_reviewed = map < c->maps + c->lists.count;
    if (map->enters && (IS(map, PTR_AND_OBJ) || (IS(map, ATTACH) && !is_reviewed)))
        capture(t, "input", pointer_of(map));
    if (map->has_mapper) /* the runtime leaves some of a mapper's blocks mapped */
        distrust_blocks();
    if (IS(map, PRIVATE) && IS(map, TO) && !IS(map, ATTACH))
        send(t, map, bytes_of(map));
    if (IS(map, PRIVATE) || IS(map, ATTACH) || map->has_mapper)
        return;
    if (IS(map, NON_CONTIG)) {
        update_strided(t, c, map);
        return;
    }
    if (map->enters && IS(map, PTR_AND_OBJ))
        enter_pointer(t, c, map);
    map->block = block_with(c, EFFECT_ALLOCATED, bytes_of(map));
    if (!map->block.size && (map->block = block_at(c->device, bytes_of(map), is_certain(t))).size)
        map->effects |= EFFECT_FOUND;
    /* The runtime does not unmap what an explicit map outgrows. */
    if (c->kind == DATA_END && !IS(map, IMPLICIT) && !is_within(bytes_of(map), map->block)) {
        map->block = (Range){0};
        map->effects = 0;
    }
    if (unified_memory && !map->block.size && map->size > 0)
        follow_declared_range(c, map);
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

/* A pointer with no size also finds a section that lies after it, if the section's base does not.
 * From here on it stands for that section's start, which gives the kernel the same address. */
static void look_ahead(Thread *t, Construct *c, Map *map)
{
    uintptr_t pointer = (uintptr_t)map->begin;
    if (block_with(c, EFFECT_ALLOCATED, bytes_of(map)).size)
        return;
    Range section = section_after(c->device, pointer, is_certain(t));
    map->effects |= section.size ? EFFECT_FOUND : 0;
    /* A kernel's parameters are looked up once all its items are mapped. */
    for (const Map *other = c->maps; other < (c->kind == LAUNCH ? c->maps + c->lists.count : map); other++) {
        bool is_nearer = other->block.start > pointer && (!section.size || other->block.start < section.start);
        if (other->effects & EFFECT_ALLOCATED && is_nearer && base_of(t, other) <= pointer) {
            section = other->block;
            map->effects &= ~EFFECT_FOUND;
        }
    }
    if (!section.size)
        return;
    map->block = section;
    map->begin = (void *)section.start;
    begin_note(t, "lookup", 2);
    key_uint(t, "item", map - c->maps);
    key_uint(t, "host", section.start);
}

/* The runtime unmaps from the last item to the first, and copies back only while one reference is
 * left. True if the block is to go, and this item's turn comes before or after that. */
static bool misses_last_reference(const Construct *c, const Map *map)
{
    size_t all = 0, earlier = 0;
    bool deleted = false, deleted_earlier = false;
    for (const Map *other = c->maps; other < c->maps + c->lists.count; other++) {
        if (!is_counted(other) || other->block.start != map->block.start)
            continue;
        all++;
        earlier += other > map;
        deleted |= !!IS(other, DELETE);
        deleted_earlier |= other > map && IS(other, DELETE);
    }
    size_t references = map->block.tag / REFERENCE ?: 1;
    if (all < 2 || IS(map, DELETE) || (references > all && !deleted))
        return false;
    return deleted_earlier || earlier + 1 != references;
}

__attribute__((flatten)) void review_item(Thread *t, Construct *c, Map *map)
{
    const uint64_t not_looked_up = OMP_TGT_MAPTYPE_LITERAL | OMP_TGT_MAPTYPE_PRIVATE | OMP_TGT_MAPTYPE_ATTACH;
    /* Clang asks to attach even a local pointer, whose value matters only if it is mapped itself. */
    if (map->enters && IS(map, ATTACH)
        && (IS(map, PRIVATE) || !is_certain(t) || mapped_at(t, c, pointer_of(map)).size))
        capture(t, "input", pointer_of(map));
    if (c->kind == DATA_UPDATE || map->type & not_looked_up || map->has_mapper)
        return;
    if (!map->size && !map->block.size)
        look_ahead(t, c, map);
    if (c->kind == DATA_END && IS(map, FROM) && !IS(map, ALWAYS) && map->block.size && !copies_back_all
        && (map->repeats = misses_last_reference(c, map)))
        capture(t, "input", bytes_of(map));
}

static bool is_gone(const Thread *t, Construct *c, const Map *map)
{
    /* A launch leaves every count as it found it. */
    if (c->kind == LAUNCH && is_certain(t))
        return !(map->effects & EFFECT_FOUND);
    return !still_mapped(c->device, map->block);
}

static void leave_map(const Thread *t, Construct *c, Map *map)
{
    bool gone = block_with(c, EFFECT_FREED, map->block).size;
    if (!gone && is_gone(t, c, map)) {
        mark_block(c, map, EFFECT_FREED);
        gone = true;
    }
    if (!gone && c->kind == DATA_END && is_counted(map))
        count_reference(c->device, map->block, -1);
    if (IS(map, FROM) && map->size > 0 && (gone || map->uncounted || IS(map, ALWAYS))) {
        map->effects |= map->repeats && !IS(map, ALWAYS) ? 0 : EFFECT_RECEIVED;
        map->written = bytes_of(map);
    }
}

static bool has_members(const Construct *c, const Map *map)
{
    return map + 1 < c->maps + c->map_count && is_member(map + 1);
}

__attribute__((flatten)) void after_map(Thread *t, Construct *c, Map *map)
{
    if (map->leaves && map->block.size)
        leave_map(t, c, map);
    if (map->effects & EFFECT_ALLOCATED && !(map->effects & EFFECT_FREED)) {
        map->block.tag = map->effects & EFFECT_SENT || has_members(c, map) ? REFERENCE : REFERENCE | UNSENT;
        if (rolls(t) && map->effects & EFFECT_SENT && map->block.size == (size_t)map->size)
            map->block.tag |= SAVED; /* or the next segment's snapshot would hide what kernels wrote */
        remember_block(c->device, map->block, base_of(t, map));
        note_block(t, c->device, map->block);
    } else if (c->kind == DATA_BEGIN && is_counted(map)) {
        count_reference(c->device, map->block, 1);
    }
    if (map->written.tag)
        put_host_range(t, "output", map->written);
    else
        capture(t, "output", map->written);
}
