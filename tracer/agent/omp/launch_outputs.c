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

typedef struct {
    int device;
    Table table;
    Ranges seen;
    Row *found; /* a raw allocation is a row with no host address */
    size_t count;
} Reach;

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
    const Row *row = row_at(&reach->table, value);
    if (raw.size)
        add(reach, &(Row){.device = raw.device, .address = (uintptr_t)raw.start, .size = raw.size});
    else if (row)
        add(reach, row);
}

static void follow_words(Thread *t, Reach *reach, uintptr_t host, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uintptr_t) <= size; at += sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, bytes + at, sizeof word);
        const Row *attached = host ? pointee(t, &reach->table, reach->device, host + at, word) : NULL;
        attached ? add(reach, attached) : follow_value(reach, word);
    }
}

static bool has_map_in(const Construct *c, const Row *row, unsigned effects)
{
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++)
        if (map->effects & effects && map->block.size && map->block.start - row->host < row->size)
            return true;
    return false;
}

static void add_roots(Thread *t, Reach *reach, const Construct *c)
{
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        if (map->type & OMP_TGT_MAPTYPE_PRIVATE && map->effects & EFFECT_SENT)
            follow_words(t, reach, 0, map->begin, map->size);
        else if (!map->block.size)
            follow_value(reach, (uintptr_t)map->begin);
    }
    for (const Row *row = reach->table.rows; row < reach->table.rows + reach->table.count; row++) {
        bool is_global = global_at((Range){row->host, row->size, 0}).size;
        bool is_captured = false;
        for (const Map *map = c->maps; map < c->maps + c->map_count; map++)
            is_captured |= (uintptr_t)map->begin - row->host < row->size;
        if (is_global ? is_writable((void *)row->host) : is_captured || has_map_in(c, row, EFFECT_FOUND))
            add(reach, row);
    }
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
    Reach reach = {.device = c->device, .table = read_table()};
    if (!reach.table.rows && keeps_outputs(t)) {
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
