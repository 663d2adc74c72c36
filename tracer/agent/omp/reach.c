/* Finds the blocks on a device that a call can reach: those that it names, and what they point to. */
#include "rules.h"

enum { FEW_BLOCKS = 16 };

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

void need_table(const Thread *t, Reach *reach)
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

Reach begin_reach(const Thread *t, int device)
{
    Reach reach = {.device = device};
    if (!is_index_enough(t))
        need_table(t, &reach);
    return reach;
}

void end_reach(Reach *reach)
{
    clear_ranges(&reach->seen);
    free(reach->found);
    free(reach->table.rows);
}

Row row_on_device(const Reach *reach, uintptr_t address)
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

void follow_value(Reach *reach, uintptr_t value)
{
    if (!is_address(value))
        return;
    Raw raw = allocation_holding((void *)value);
    Row row = raw.size ? (Row){.device = raw.device, .address = (uintptr_t)raw.start, .size = raw.size}
                       : row_on_device(reach, value);
    add(reach, &row);
    row = row_on_device(reach, section_with_base(value));
    add(reach, &row);
}

Row attached_row(Thread *t, Reach *reach, uintptr_t slot, uintptr_t on_device)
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

void follow_words(Thread *t, Reach *reach, uintptr_t host, const uint8_t *bytes, size_t size)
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

void add_variable(const Thread *t, Reach *reach, uintptr_t host)
{
    Row row = row_on_host(t, reach, host);
    if (row.size && (!global_at((Range){row.host, row.size, 0}).size || is_writable((void *)row.host)))
        add(reach, &row);
}

static void add_globals_in(const Thread *t, Reach *reach, uintptr_t start, uintptr_t end)
{
    Range global = start < end ? global_at((Range){start, end - start, 0}) : (Range){0};
    if (!global.size)
        return;
    add_globals_in(t, reach, start, global.start);
    add_variable(t, reach, global.start);
    add_globals_in(t, reach, global.start + global.size, end);
}

void add_globals(const Thread *t, Reach *reach) { add_globals_in(t, reach, 0, UINTPTR_MAX); }

uint8_t *follow_row(Thread *t, Reach *reach, Row row)
{
    uint8_t *copy = malloc(row.size);
    if (!copy || real_omp_target_memcpy(copy, (void *)row.address, row.size, 0, 0,
                                        real_omp_get_num_devices(), row.device) != 0) {
        free(copy);
        return NULL;
    }
    follow_words(t, reach, row.host, copy, row.size);
    return copy;
}
