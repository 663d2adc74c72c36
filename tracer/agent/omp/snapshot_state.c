/* Brings the trace up to date with the devices, at a moment when no other call is at work. */
#include "rules.h"

enum { MOST_REFERENCES = 4096 };

/* What the trace was last brought up to. */
static struct {
    uint64_t segment, epoch, unrecorded_work;
    Table table;
    Raw *allocations;
    size_t allocation_count;
} described;

static bool is_global(const Row *row) { return global_at((Range){row->host, row->size, 0}).size; }
static bool is_associated(const Row *row) { return row->is_permanent && !is_global(row); }

/* Constants are the image's, and so is the table of functions that may be called indirectly. */
static bool is_variable(const Row *row) { return !is_global(row) || is_writable((void *)row->host); }

static void put_references(Thread *t, const Row *row, bool enters)
{
    void *start = (void *)row->host;
    int64_t size = row->size;
    const char *name = row->name;
    uint64_t counts = LESSER(row->count, MOST_REFERENCES), all = counts + LESSER(row->holds, MOST_REFERENCES);
    for (uint64_t i = 0; i < all; i++) {
        uint64_t type = i < counts ? 0 : OMP_TGT_MAPTYPE_OMPX_HOLD;
        if (enters)
            put_effects(t, 1, i ? EFFECT_FOUND : EFFECT_ALLOCATED);
        else
            put_effects(t, 1, EFFECT_FOUND | (i + 1 == all ? EFFECT_FREED : 0));
        (enters ? synthetic___tgt_target_data_begin_mapper : synthetic___tgt_target_data_end_mapper)(
            t, NULL, NULL, row->device, 1, &start, &start, &size, &type, &name, NULL);
    }
}

/* With --kernel, the calls between the chosen launches are not recorded. So each snapshot first
 * unmaps and frees all that the last one made. */
static void put_teardown(Thread *t)
{
    EACH(row, &described.table) {
        if (is_associated(row))
            synthetic_omp_target_disassociate_ptr(t, 0, (void *)row->host, row->device);
        else if (!row->is_permanent)
            put_references(t, row, false);
    }
    for (const Raw *a = described.allocations; a < described.allocations + described.allocation_count; a++)
        a->free(t, NULL, a->start, a->device);
}

static void put_mappings(Thread *t, const Table *table)
{
    EACH(row, table) {
        if (is_associated(row)) {
            Raw a = allocation_holding((void *)row->address);
            synthetic_omp_target_associate_ptr(t, 0, (void *)row->host, a.start, row->size,
                                               row->address - (uintptr_t)a.start, row->device);
        } else if (!row->is_permanent) {
            put_references(t, row, true);
        } else { /* older runtimes load an image, and so map its globals, only for a construct */
            put_effects(t, 0, 0);
            synthetic___tgt_target_data_begin_mapper(t, NULL, NULL, row->device, 0, NULL, NULL, NULL,
                                                     NULL, NULL, NULL);
        }
    }
}

static bool leads_to(const Row *row, uintptr_t distance)
{
    return distance < row->host && look_up_pointer(row->device, row->host - distance) == row->address - distance;
}

/* How far p lies before the section p[8:8]. The runtime does not print it, so it is searched for. */
static uintptr_t distance_to_base(const Row *row)
{
    uintptr_t distance = 0, step = 1;
    while (leads_to(row, step))
        step *= 2;
    while (step /= 2)
        distance += leads_to(row, distance + step) ? step : 0;
    return distance;
}

/* What use_device_ptr may have given before the attach. Where a block begins, it is that block's. */
static uintptr_t likely_base(const Table *table, const Row *row)
{
    uintptr_t address = row->address - distance_to_base(row);
    const Row *other = row_at(table, address);
    bool is_taken = (other && other->address == address) || allocation_holding((void *)address).start == (void *)address;
    return is_taken ? 0 : address;
}

/* For a section, use_device_ptr gives an address before the block. */
static void expose_base(Thread *t, const Table *table, const Row *row)
{
    uintptr_t address = exposed_base(row->host, row->address);
    const Row *owner = row_at(table, section_with_base(address));
    if (owner && owner != row) /* another block lies as far from its copy as this one */
        address = 0;
    if (!address && (!hooked_late || !(address = likely_base(table, row))))
        return;
    void *base = (void *)(row->host - (row->address - address)), *begin = (void *)row->host;
    int64_t size = 0;
    uint64_t type = OMP_TGT_MAPTYPE_RETURN_PARAM;
    const char *name = row->name;
    note_exposure(t, row->device, 0, range_of(begin, row->size), (uintptr_t)base, address);
    put_effects(t, 1, EFFECT_FOUND);
    synthetic___tgt_target_data_begin_mapper(t, NULL, NULL, row->device, 1, &base, &begin, &size, &type, &name, NULL);
    put_effects(t, 1, EFFECT_FOUND);
    synthetic___tgt_target_data_end_mapper(t, NULL, NULL, row->device, 1, &base, &begin, &size, &type, &name, NULL);
}

/* The program may hold any block's device address, so a replay must be able to translate each. */
static void expose(Thread *t, const Table *table, const Row *row)
{
    uintptr_t references = row->is_permanent ? 0 : row->count + row->holds;
    remember_block(row->device, (Range){row->host, row->size, SAVED + references * REFERENCE}, UNKNOWN_BASE);
    if (!is_associated(row))
        synthetic_omp_get_mapped_ptr(t, (void *)row->address, (void *)row->host, row->device);
    if (!row->is_permanent)
        expose_base(t, table, row);
}

static void put_row(Thread *t, const Table *table, const Row *row, Intent intent)
{
    put_block(t, &(Reach){.device = row->device, .has_table = true, .table = *table}, row, intent);
}

static void put_allocation(Thread *t, const Table *table, const Raw *a, Intent intent)
{
    put_row(t, table, &(Row){.device = a->device, .address = (uintptr_t)a->start, .size = a->size}, intent);
}

static void describe(Thread *t)
{
    bool is_first = described.segment != t->segment, rebuilds = is_first || selects_kernels();
    if (is_first)
        check_runtime(t);
    forget_exposed();
    describe_libraries(t);
    if (!is_first && rebuilds)
        put_teardown(t);
    free(described.table.rows);
    free(described.allocations);
    const Table *table = &described.table;
    described.table = read_table();
    if (!table->rows && !runtime_is_unknown && real_omp_get_num_devices())
        put_gap(t, "this libomptarget cannot list its mappings, so those from before the recording "
                   "are missing");
    EACH(row, table)
        if (is_associated(row))
            adopt_allocation((void *)row->address, row->size, row->device);
    const Raw *all = described.allocations = list_allocations(&described.allocation_count, true);
    for (const Raw *a = all; a < all + described.allocation_count; a++)
        if (rebuilds || a->made_in != t->segment)
            a->make(t, a->start, a->size, a->device);
    if (rebuilds) {
        forget_blocks();
        put_mappings(t, table);
    }
    EACH(row, table)
        if (is_variable(row))
            expose(t, table, row);
    if (t->session->calls_only)
        return;
    for (const Raw *a = all; a < all + described.allocation_count; a++)
        put_allocation(t, table, a, WRITE_IT);
    EACH(row, table)
        if (is_variable(row))
            put_row(t, table, row, WRITE_IT);
}

static bool has_all_blocks(const Thread *t)
{
    return LOAD(described.segment) == t->segment && described.unrecorded_work == LOAD(unrecorded_work);
}

static bool is_up_to_date(const Thread *t) { return has_all_blocks(t) && described.epoch == LOAD(contents_epoch); }

void describe_devices(Thread *t)
{
    if (is_up_to_date(t) || t->session != session)
        return;
    pause_others(t);
    if (!is_up_to_date(t)) {
        described.epoch = 0;
        uint64_t epoch = LOAD(contents_epoch);
        describe(t);
        described.epoch = epoch;
        described.unrecorded_work = unrecorded_work;
        STORE(described.segment, t->segment);
    }
    resume_others();
    copy_exposed(t, false);
}

bool describe_lazily(Thread *t)
{
    if (has_all_blocks(t) && checks_every_launch(t) && !selects_kernels())
        return !is_up_to_date(t);
    describe_devices(t);
    return false;
}

/* What has been mapped or allocated within the window may have bytes that nothing ever wrote. */
void check_devices(Thread *t)
{
    if (t->session->calls_only || t->session != session)
        return;
    pause_others(t);
    if (is_up_to_date(t)) {
        size_t count;
        Table table = read_table();
        Raw *all = list_allocations(&count, false);
        EACH(row, &table) {
            if (!is_variable(row) || !(block_at(row->device, (Range){row->host, row->size, 0}, false).tag & SAVED))
                continue;
            if (rolls(t) && !row->is_permanent) /* it may have been mapped since the snapshot */
                synthetic_omp_get_mapped_ptr(t, (void *)row->address, (void *)row->host, row->device);
            put_row(t, &table, row, CHECK_IT);
        }
        for (const Raw *a = all; a < all + count; a++)
            if (a->defined && !a->is_partial)
                put_allocation(t, &table, a, CHECK_IT);
        free(all);
        free(table.rows);
    } else if (has_all_blocks(t)) {
        check_reached(t);
    }
    resume_others();
}

static uint64_t bytes_in_use(void)
{
    size_t count, bytes = 0;
    Table table = LOAD(described.segment) ? read_table() : (Table){0};
    Raw *all = list_allocations(&count, false);
    EACH(row, &table)
        bytes += row->size;
    for (const Raw *a = all; a < all + count; a++)
        bytes += a->size;
    free(all);
    free(table.rows);
    return bytes;
}

MEMORY_METER(bytes_in_use)
