/* A call that replay skips may have changed any block. Saving them all after each such call would
 * take quadratic time, so a block is saved again only when a call that does replay can reach it. */
#include "rules.h"

/* The device memory that has been saved in this epoch. */
static struct {
    uint64_t epoch;
    Ranges memory;
} saved;

/* What this thread's launch can reach. */
static __thread Table launched __attribute__((tls_model("initial-exec")));

static Range memory_of(const Row *row) { return (Range){row->address, row->size, 0}; }

static bool is_saved(const Row *row)
{
    if (saved.epoch != LOAD(contents_epoch)) {
        saved.epoch = LOAD(contents_epoch);
        clear_ranges(&saved.memory);
    }
    return is_within(memory_of(row), find_range(&saved.memory, memory_of(row)));
}

void forget_saved(Range memory) { remove_ranges(&saved.memory, memory); }

/* With what they point to. A replay must know all their addresses before it meets one in data. */
static void save_found(Thread *t, Reach *reach, bool is_launch)
{
    memset(t->known_pages, 0, sizeof t->known_pages); /* the host may have freed its copies */
    for (size_t i = 0; i < reach->count; i++) {
        Row row = reach->found[i];
        if (is_launch || !is_saved(&row))
            free(follow_row(t, reach, row));
        if (!is_saved(&row) && !allocation_holding((void *)row.address).size)
            synthetic_omp_get_mapped_ptr(t, (void *)row.address, (void *)row.host, row.device);
    }
    for (const Row *row = reach->found; row < reach->found + reach->count; row++) {
        if (is_saved(row))
            continue;
        put_block(t, reach, row, WRITE_IT);
        add_range(&saved.memory, memory_of(row));
    }
}

static bool needs_saving(Thread *t)
{
    return describe_lazily(t) && !*t->missing && !t->session->calls_only && t->session == session;
}

void save_source(Thread *t, const void *address, int device)
{
    if (!needs_saving(t) || is_host(device))
        return;
    pause_others(t);
    Reach reach = begin_reach(t, device);
    follow_value(&reach, (uintptr_t)address);
    save_found(t, &reach, false);
    end_reach(&reach);
    resume_others();
    copy_exposed(t, false);
}

/* Mappers and strided sections use blocks that their items do not name. */
static bool names_all_blocks(Thread *t, Lists lists, void **mappers)
{
    if (!can_read_lists(t, lists, mappers) || unified_memory || has_shared())
        return false;
    for (int i = 0; i < lists.count; i++)
        if ((mappers && mappers[i]) || lists.types[i] & OMP_TGT_MAPTYPE_NON_CONTIG)
            return false;
    return true;
}

static void add_item(Thread *t, Reach *reach, Lists lists, int i, bool is_launch)
{
    uint64_t type = lists.types[i];
    Range range = range_of(lists.begins[i], lists.sizes[i] > 0 ? lists.sizes[i] : 0);
    if (type & OMP_TGT_MAPTYPE_LITERAL || !range.size)
        follow_value(reach, range.start);
    if (type & OMP_TGT_MAPTYPE_LITERAL)
        return;
    Range block = block_at(reach->device, range, false);
    if (!block.size && !range.size)
        block = section_after(reach->device, range.start, false);
    add_variable(t, reach, block.start);
    if (type & (OMP_TGT_MAPTYPE_PTR_AND_OBJ | OMP_TGT_MAPTYPE_ATTACH))
        add_variable(t, reach, (uintptr_t)lists.bases[i]);
    bool may_send = !block.size || type & (OMP_TGT_MAPTYPE_ALWAYS | OMP_TGT_MAPTYPE_PRIVATE);
    if (is_launch && may_send && type & OMP_TGT_MAPTYPE_TO && readable(t, lists.begins[i], range.size))
        follow_words(t, reach, 0, lists.begins[i], range.size);
}

void save_items(Thread *t, int64_t device, Lists lists, void **mappers, bool is_launch)
{
    if (!needs_saving(t) || (device = device_number(device)) == ON_HOST)
        return;
    if (!names_all_blocks(t, lists, mappers))
        return describe_devices(t);
    pause_others(t);
    Reach reach = begin_reach(t, device);
    for (int i = 0; i < lists.count; i++)
        add_item(t, &reach, lists, i, is_launch);
    if (is_launch)
        add_globals(t, &reach);
    save_found(t, &reach, is_launch);
    if (is_launch) {
        free(launched.rows);
        launched = (Table){reach.found, reach.count};
        reach.found = NULL;
    }
    end_reach(&reach);
    resume_others();
    copy_exposed(t, false);
}

/* Another thread may have freed it since. */
static bool is_alive(const Reach *reach, const Row *row)
{
    if (row->host)
        return row_on_device(reach, row->address).size == row->size;
    Raw now = allocation_holding((void *)row->address);
    return (uintptr_t)now.start == row->address && now.size == row->size && !now.is_partial;
}

void check_reached(Thread *t)
{
    if (!launched.count)
        return;
    Reach reach = begin_reach(t, launched.rows->device);
    EACH(row, &launched)
        if (is_saved(row) && is_alive(&reach, row))
            put_block(t, &reach, row, CHECK_IT);
    end_reach(&reach);
    free(launched.rows);
    launched = (Table){0};
}
