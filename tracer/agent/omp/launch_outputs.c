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
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        add_variable(t, reach, (uintptr_t)map->begin);
        if (map->effects & EFFECT_FOUND && map->block.size)
            add_variable(t, reach, map->block.start);
    }
    add_globals(t, reach);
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
    Reach reach = begin_reach(t, c->device);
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
        /* What the launch is about to send would make these bytes stale. */
        bool is_stale = is_before && row.host && (c->mappers || has_map_in(c, &row, EFFECT_SENT));
        uint8_t *copy = follow_row(t, &reach, row);
        if (!copy)
            warn_outputs_not_kept(t);
        else if (keeps_outputs(t) && !is_stale)
            put_launch_output(t, "address", row.host ?: row.address, span(copy, row.size));
        free(copy);
    }
    end_reach(&reach);
}
