/* A user-defined mapper is host code that pushes the maps which replace its item. It cannot be
 * replayed, so a wrapper notes where each of its runs begins and ends. */
#include "rules.h"

typedef void Mapper(void *handle, void *base, void *begin, int64_t size, uint64_t type, void *name);

static __thread Construct *current __attribute__((tls_model("initial-exec")));

static int runs_of(const Construct *c, int item)
{
    int count = 0;
    for (int run = 0; run < c->run_count; run++)
        count += c->runs[run].item == item;
    return count;
}

/* Of items that look alike, the one that has run least. */
static int item_for(const Construct *c, void *begin, int64_t size, uint64_t type)
{
    int best = -1;
    for (int i = 0; i < c->lists.count; i++) {
        const Map *map = &c->maps[i];
        if (map->has_mapper && map->begin == begin && map->size == size && map->type == type
            && (best < 0 || runs_of(c, i) < runs_of(c, best)))
            best = i;
    }
    return best;
}

static void run_mapper(void *handle, void *base, void *begin, int64_t size, uint64_t type,
                       void *name)
{
    Construct *c = current;
    int item = item_for(c, begin, size, type);
    bool leaves = c->kind == DATA_END || runs_of(c, item) > 0;
    c->runs[c->run_count++] = (MapperRun){item, leaves, c->map_count, c->map_count};
    ((Mapper *)c->mappers[item])(handle, base, begin, size, type, name);
}

void reroute_mappers(Construct *c, void ***mappers)
{
    for (int i = 0; i < c->lists.count; i++) {
        if (!c->mappers[i])
            continue;
        if (!c->mapper_wrappers) {
            *mappers = c->mapper_wrappers = allocate(c->lists.count * sizeof *c->mapper_wrappers);
            c->runs = allocate(2 * c->lists.count * sizeof *c->runs);
            c->outer = current;
            current = c;
        }
        c->mapper_wrappers[i] = run_mapper;
    }
}

void add_component(Thread *t, void *base, void *begin, int64_t size, uint64_t type,
                   const char *name)
{
    Construct *c = current;
    if (!c || !c->run_count)
        return;
    MapperRun *run = &c->runs[c->run_count - 1];
    Map map = {.base = base, .begin = begin, .size = size, .type = type, .name = name,
               .enters = c->kind != DATA_UPDATE && !run->leaves, .leaves = run->leaves};
    /* The runtime does not count a run's first component, whose members the others may be. */
    const Map *first = run->end > run->start ? &c->maps[run->start] : &map;
    bool within_first = (uintptr_t)begin - (uintptr_t)first->begin < (uint64_t)first->size;
    map.uncounted = within_first && !is_member(&c->maps[run->item]);
    before_map(t, c, memcpy(append_map(c), &map, sizeof map));
    run->end = c->map_count;
}

static void put_component(Thread *t, const Map *map)
{
    put_array(t, 6);
    put_address(t, map->base);
    put_address(t, map->begin);
    put_int(t, map->size);
    put_uint(t, map->type);
    put_program_string(t, map->name, 0);
    put_uint(t, map->effects);
    make_room(t);
}

void end_mappers(Thread *t, Construct *c)
{
    for (const MapperRun *run = c->runs; run < c->runs + c->run_count; run++) {
        begin_note(t, "mapper", 2);
        key_uint(t, "item", run->item);
        put_text(t, "components");
        put_array(t, run->end - run->start);
        for (size_t i = run->start; i < run->end; i++)
            put_component(t, &c->maps[i]);
    }
    current = c->outer;
    free(c->mapper_wrappers);
    free(c->runs);
}
