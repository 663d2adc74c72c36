/* Follows a data call or a launch from its entry to its return. */
#include "rules.h"

Map *append_map(Construct *c)
{
    if (c->map_count == c->map_room) {
        c->map_room = 2 * c->map_room + c->lists.count + 1;
        if (!(c->maps = realloc(c->maps, c->map_room * sizeof *c->maps)))
            abort();
    }
    static const Map empty; /* GCC would clear it with a string store, which is slow to start */
    return memcpy(&c->maps[c->map_count++], &empty, sizeof empty);
}

bool can_read_lists(Thread *t, Lists lists, void **mappers)
{
    size_t bytes = lists.count * sizeof(void *);
    return lists.count >= 0 && readable(t, lists.bases, bytes) && readable(t, lists.begins, bytes)
           && readable(t, lists.sizes, bytes) && readable(t, lists.types, bytes)
           && (!mappers || readable(t, mappers, bytes));
}

/* A kernel on the host plugin shares its thread's tasks, and may run them where it waits. The
 * runtime itself makes no construct or copy from there. */
void note_interruption(Thread *t)
{
    if (by_program(t) || (t->nesting.function != FUNCTION___tgt_target_kernel
                          && t->nesting.function != FUNCTION___tgt_target_kernel_replay
                          && t->nesting.function != FUNCTION___tgt_target_kernel_replay_23))
        return;
    distrust_blocks();
    put_gap(t, "a kernel ran one of the program's tasks while it waited, and that task's "
               "calls cannot be replayed");
}

Range packed_parameters(Thread *t, const struct launch_params *packed)
{
    return readable(t, packed, sizeof *packed) ? range_of(packed->Data, packed->Size) : (Range){0};
}

/* Each word is taken for a value that may be an address. */
static void add_parameters(Thread *t, Construct *c)
{
    const uint8_t *bytes = (void *)c->parameters.start;
    size_t size = are_readable(t, bytes, c->parameters.size, 1) ? c->parameters.size : 0;
    for (size_t at = 0; at + sizeof(void *) <= size; at += sizeof(void *)) {
        Map *map = append_map(c);
        map->type = OMP_TGT_MAPTYPE_LITERAL;
        memcpy(&map->begin, bytes + at, sizeof map->begin);
        before_map(t, c, map);
    }
}

static void add_items(Thread *t, Construct *c)
{
    const Lists lists = c->lists;
    for (int i = 0; i < lists.count; i++) {
        Map *map = append_map(c); /* filled in place: copying fresh fields stalls the processor */
        map->base = lists.bases[i];
        map->begin = lists.begins[i];
        map->size = lists.sizes[i];
        map->type = lists.types[i];
        if (map->type & OMP_TGT_MAPTYPE_ND_DESC) /* it is read and never mapped, like a firstprivate */
            map->type |= OMP_TGT_MAPTYPE_PRIVATE | OMP_TGT_MAPTYPE_TO;
        map->has_mapper = c->mappers && c->mappers[i];
        map->enters = c->kind == DATA_BEGIN || c->kind == LAUNCH;
        map->leaves = c->kind == DATA_END || c->kind == LAUNCH;
        before_map(t, c, map);
    }
    for (int i = 0; i < lists.count; i++)
        review_item(t, c, &c->maps[i]);
}

void begin_construct(Thread *t, Construct *c, int64_t device, Lists lists, void ***mappers)
{
    note_interruption(t);
    if (!by_program(t))
        return;
    c->device = place_construct(t, device);
    c->mappers = mappers ? *mappers : NULL;
    c->lists = lists;
    c->followed = c->device != ON_HOST && !is_synthetic(t) && !runtime_is_unknown
                  && can_read_lists(t, lists, c->mappers);
    if (!c->followed) {
        if (c->device != ON_HOST)
            distrust_blocks();
        return;
    }
    if (c->kind == LAUNCH)
        note_thread_state(t, c->device);
    bool uses_host_memory = c->kind == LAUNCH && unified_memory && !t->session->calls_only;
    if (keeps_outputs(t) || uses_host_memory)
        serialize_construct(t, c);
    claim_items(c);
    add_items(t, c);
    add_parameters(t, c);
    if (c->kind == LAUNCH && has_shared() && !t->session->calls_only)
        reach_stored_shared(t, c);
    if (uses_host_memory)
        reach_host_memory(t, c);
    if (c->kind == LAUNCH && (keeps_outputs(t) || sanitizes(t)))
        put_reached_blocks(t, c, true);
    if (sanitizes(t)) {
        put_threatened_bytes(t, c);
        check_map_bounds(t, c);
    }
    if (c->mappers)
        reroute_mappers(c, mappers);
}

void begin_kernel(Thread *t, Construct *c, int64_t device, struct kernel_args **args)
{
    const struct kernel_args *a = *args;
    note_interruption(t);
    if (!by_program(t) || !readable(t, a, sizeof *a))
        return;
    if (a->Version > NEWEST_KERNEL_ARGS) {
        distrust_blocks();
        put_gap(t, "launch arguments of version %u are unknown to offtrace; " KNOWN_RUNTIMES, a->Version);
        return;
    }
    void **mappers = a->ArgMappers;
    c->nowait = a->Flags & OMP_KERNEL_NOWAIT;
    begin_construct(t, c, device,
                    (Lists){a->NumArgs, a->ArgBasePtrs, a->ArgPtrs, a->ArgSizes, a->ArgTypes},
                    &mappers);
    /* The runtime writes to them, and they lie on the stack, which may be saved as the kernel's. */
    if (c->mapper_wrappers || (c->followed && unified_memory)) {
        *args = c->kernel_args = memcpy(allocate(sizeof *a), a, sizeof *a);
        c->kernel_args->ArgMappers = mappers;
    }
}

/* use_device_ptr: the runtime has put the device's address in place of the item's base. */
static void note_returned_base(Thread *t, const Construct *c, int item)
{
    const Map *map = &c->maps[item];
    void *base = map->type & OMP_TGT_MAPTYPE_PTR_AND_OBJ ? *(void **)map->base : map->base;
    note_exposure(t, c->device, item, map->block, (uintptr_t)base, (uintptr_t)c->lists.bases[item]);
}

void put_effects(Thread *t, int count, unsigned effects)
{
    begin_note(t, "maps", 1);
    put_text(t, "effects");
    put_array(t, count);
    for (int i = 0; i < count; i++)
        put_uint(t, effects);
}

static void note_effects(Thread *t, Construct *c)
{
    for (size_t i = 0; i < c->map_count; i++)
        after_map(t, c, &c->maps[i]);
    begin_note(t, "maps", 1);
    put_text(t, "effects");
    put_array(t, c->lists.count);
    for (int i = 0; i < c->lists.count; i++) {
        put_uint(t, c->maps[i].effects);
        make_room(t);
    }
    for (int i = 0; c->kind == DATA_BEGIN && i < c->lists.count; i++)
        if (c->maps[i].type & OMP_TGT_MAPTYPE_RETURN_PARAM && c->maps[i].block.size)
            note_returned_base(t, c, i);
}

void end_construct(Thread *t, Construct *c, int status)
{
    if (!c->followed)
        return;
    if (c->nowait)
        finish_nowait();
    if (!status)
        note_effects(t, c);
    if (!status && sanitizes(t))
        watch_copied_ranges(t, c);
    if (c->mapper_wrappers)
        end_mappers(t, c);
    if (!status && c->kind == LAUNCH && keeps_outputs(t))
        put_reached_blocks(t, c, false);
    if (status || !is_certain(t))
        distrust_blocks();
    drop_claims(c);
    end_serialized(t, c);
    if (c->map_count > FEW_MAPS) {
        clear_ranges(&c->fresh);
        clear_ranges(&c->freed);
    }
    free(c->maps);
    free(c->kernel_args);
}
