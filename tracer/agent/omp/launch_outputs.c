/* `--keep-outputs`: reads the blocks that a launch can reach, just before it and just after.
 * `--sanitize` saves the host's copies of those blocks.
 *
 * Blocks that the launch itself maps need none of this: their bytes come and go in its own maps.
 */
#include "rules.h"

static pthread_mutex_t construct_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    Thread *thread;
    Session *session;
    uint64_t heads;
} previous;

/* One construct runs at a time, or one kernel's writes would be saved as another's. */
void serialize_construct(Thread *t, Construct *c)
{
    struct timespec deadline = {.tv_sec = time(NULL) + 60};
    c->is_serialized = pthread_mutex_timedlock(&construct_lock, &deadline) == 0;
    /* The trace must show them in this order, so the last one's return is awaited too. */
    while (c->is_serialized && previous.session == t->session && previous.thread != t
           && LOAD(previous.thread->control.heads_written) == previous.heads
           && time(NULL) < deadline.tv_sec)
        nap(20000);
}

void end_serialized(Thread *t, const Construct *c)
{
    if (!c->is_serialized)
        return;
    previous.thread = t;
    previous.session = t->session;
    previous.heads = t->control.heads_written;
    pthread_mutex_unlock(&construct_lock);
}

enum { FEW_BLOCKS = 16 };

typedef struct {
    int device;
    bool has_table; /* otherwise blocks are looked up in the index */
    Table table;
    Ranges seen;
    Row *found; /* a raw allocation is a row with no host address */
    size_t count;
} Reach;

/* As of the last time that the table was read, which put all its blocks into the index. */
static struct {
    size_t blocks;
    uint64_t segment, unrecorded_work;
} indexed;

static bool is_index_enough(const Thread *t)
{
    return real_omp_get_mapped_ptr && LOAD(indexed.blocks) > FEW_BLOCKS && LOAD(indexed.segment) == t->segment
           && LOAD(indexed.unrecorded_work) == LOAD(unrecorded_work);
}

static void need_table(const Thread *t, Reach *reach)
{
    if (reach->has_table)
        return;
    uint64_t work = LOAD(unrecorded_work);
    reach->has_table = true;
    reach->table = read_table();
    EACH(row, &reach->table)
        index_block((Range){row->host, row->size, 0}, row->address);
    STORE(indexed.blocks, reach->table.count);
    STORE(indexed.segment, t->segment);
    STORE(indexed.unrecorded_work, work);
}

static Row row_on_device(const Reach *reach, uintptr_t address)
{
    const Row *row = row_at(&reach->table, address);
    return row ? *row : reach->has_table ? (Row){0} : indexed_row(reach->device, address);
}

static Row row_on_host(const Thread *t, Reach *reach, uintptr_t host)
{
    if (!reach->has_table) {
        uintptr_t address = host ? (uintptr_t)real_omp_get_mapped_ptr((void *)host, reach->device) : 0;
        Row row = indexed_row(reach->device, address);
        if (!address || row.size)
            return row;
        need_table(t, reach);
    }
    EACH(row, &reach->table)
        if (row->device == reach->device && host - row->host < row->size)
            return *row;
    return (Row){0};
}

static void add(Reach *reach, const Row *row)
{
    Range range = {row->address, row->size, 0};
    if (!row->size || row->device != reach->device || find_range(&reach->seen, range).size)
        return;
    add_range(&reach->seen, range);
    if (!(reach->found = realloc(reach->found, (reach->count + 1) * sizeof *row)))
        abort();
    reach->found[reach->count++] = *row;
}

static void follow_value(Reach *reach, uintptr_t value)
{
    if (!is_address(value))
        return;
    Raw raw = allocation_holding((void *)value);
    Row row = raw.size ? (Row){.device = raw.device, .address = (uintptr_t)raw.start, .size = raw.size}
                       : row_on_device(reach, value);
    add(reach, &row);
}

/* The block that an attached pointer leads to. It may point outside, as p does for p[8:8]. */
static Row attached_row(Thread *t, Reach *reach, uintptr_t slot, uintptr_t on_device)
{
    if (!reach->has_table) {
        if (!is_near_indexed_block(on_device) || !readable(t, (void *)slot, sizeof slot))
            return (Row){0};
        uintptr_t on_host = *(uintptr_t *)slot;
        Row inside = row_on_device(reach, on_device);
        if (inside.size && inside.address - inside.host == on_device - on_host)
            return inside;
        Row after = row_on_host(t, reach, section_after(reach->device, on_host, false).start);
        if (after.size && after.address - after.host == on_device - on_host)
            return after;
        if (on_host == on_device || !is_address(on_host) || inside.size)
            return (Row){0};
        need_table(t, reach);
    }
    const Row *row = pointee(t, &reach->table, reach->device, slot, on_device);
    return row ? *row : (Row){0};
}

static void follow_words(Thread *t, Reach *reach, uintptr_t host, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, bytes + at, sizeof word);
        if (!is_address(word))
            continue;
        Row attached = host ? attached_row(t, reach, host + at, word) : (Row){0};
        attached.size ? add(reach, &attached) : follow_value(reach, word);
    }
}

static bool has_map_in(const Construct *c, const Row *row, unsigned effects)
{
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++)
        if (map->effects & effects && map->block.size && map->block.start - row->host < row->size)
            return true;
    return false;
}

/* Constants are left out. */
static void add_variable(const Thread *t, Reach *reach, uintptr_t host)
{
    Row row = row_on_host(t, reach, host);
    if (row.size && (!global_at((Range){row.host, row.size, 0}).size || is_writable((void *)row.host)))
        add(reach, &row);
}

static void add_globals(const Thread *t, Reach *reach, uintptr_t start, uintptr_t end)
{
    Range global = start < end ? global_at((Range){start, end - start, 0}) : (Range){0};
    if (!global.size)
        return;
    add_globals(t, reach, start, global.start);
    add_variable(t, reach, global.start);
    add_globals(t, reach, global.start + global.size, end);
}

static void add_roots(Thread *t, Reach *reach, const Construct *c)
{
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        if (map->type & OMP_TGT_MAPTYPE_PRIVATE && map->effects & EFFECT_SENT)
            follow_words(t, reach, 0, map->begin, map->size);
        else if (!map->block.size)
            follow_value(reach, (uintptr_t)map->begin);
    }
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        add_variable(t, reach, (uintptr_t)map->begin);
        if (map->effects & EFFECT_FOUND && map->block.size)
            add_variable(t, reach, map->block.start);
    }
    add_globals(t, reach, 0, UINTPTR_MAX);
}

static void put_host_copy(Thread *t, Range range)
{
    if (range.size && readable(t, (void *)range.start, range.size))
        put_span(t, "host copy", (void *)range.start, range.size);
}

void put_threatened_bytes(Thread *t, const Construct *c)
{
    for (const Map *map = c->maps; c->kind != DATA_BEGIN && map < c->maps + c->map_count; map++) {
        bool is_plain = map->block.size && map->size > 0 && !(map->type & OMP_TGT_MAPTYPE_NON_CONTIG);
        if (is_plain && map->type & OMP_TGT_MAPTYPE_FROM && (c->kind != LAUNCH || map->effects == EFFECT_ALLOCATED))
            put_host_copy(t, range_of(map->begin, map->size));
    }
}

void put_reached_blocks(Thread *t, const Construct *c, bool is_before)
{
    Reach reach = {.device = c->device};
    if (!is_index_enough(t))
        need_table(t, &reach);
    if (reach.has_table && !reach.table.rows && keeps_outputs(t)) {
        begin_fact(t, "warning", 1);
        key_text(t, "text", "this libomptarget cannot list its mappings, so what launches wrote to "
                            "mapped memory was not kept");
    }
    memset(t->known_pages, 0, sizeof t->known_pages); /* the host may have freed its copies */
    add_roots(t, &reach, c);
    for (size_t i = 0; i < reach.count; i++) {
        Row row = reach.found[i];
        if (is_before && t->session->sanitize && row.host && !has_map_in(c, &row, EFFECT_SENT))
            put_host_copy(t, (Range){row.host, row.size, 0});
        uint8_t *copy = malloc(row.size);
        if (!copy || real_omp_target_memcpy(copy, (void *)row.address, row.size, 0, 0,
                                            real_omp_get_num_devices(), row.device) != 0) {
            warn_outputs_not_kept(t);
        } else {
            /* What the launch is about to send would make these bytes stale. */
            bool is_stale = is_before && row.host && (c->mappers || has_map_in(c, &row, EFFECT_SENT));
            if (keeps_outputs(t) && !is_stale)
                put_launch_output(t, "address", row.host ?: row.address, span(copy, row.size));
            follow_words(t, &reach, row.host, copy, row.size);
        }
        free(copy);
    }
    clear_ranges(&reach.seen);
    free(reach.found);
    free(reach.table.rows);
}
