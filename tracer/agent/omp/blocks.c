/* The runtime says whether an address is mapped, but not how far its block reaches. So extents are
 * remembered here. Asking is slow, so the runtime is asked only when this table may be out of date. */
#include "rules.h"

enum { DEVICE_SETS = 256 };

static struct {
    Ranges blocks;
    Ranges sections; /* the blocks that begin after their base, which is their tag */
} sets[DEVICE_SETS];
bool blocks_are_distrusted;
/* What use_device_ptr gave for sections, by the distance from a block to its copy on the device. */
static Ranges exposed_bases;
static Ranges exposed_sections; /* their device addresses, by those bases */
static Ranges shared;
static uintptr_t shared_start = UINTPTR_MAX, shared_end; /* around all that there have been */

static Ranges *blocks_on(int device) { return &sets[(unsigned)device % DEVICE_SETS].blocks; }
static Ranges *sections_on(int device) { return &sets[(unsigned)device % DEVICE_SETS].sections; }

void distrust_blocks(void)
{
    if (!LOAD(blocks_are_distrusted))
        STORE(blocks_are_distrusted, true);
}

void remember_block(int device, Range block, uintptr_t base)
{
    add_range(blocks_on(device), block);
    if (base < block.start)
        add_range(sections_on(device), (Range){block.start, block.size, base});
    else
        remove_ranges(sections_on(device), block);
}

void count_reference(int device, Range within, int change)
{
    lock_state();
    Range block = find_range(blocks_on(device), within);
    if (block.size && (change > 0 || block.tag >= REFERENCE))
        add_range(blocks_on(device), (Range){block.start, block.size, block.tag + change * REFERENCE});
    unlock_state();
}

void forget_blocks(void)
{
    for (int set = 0; set < DEVICE_SETS; set++) {
        clear_ranges(blocks_on(set));
        clear_ranges(sections_on(set));
    }
}

void note_block(Thread *t, int device, Range block)
{
    void *on_host = (void *)block.start;
    void *address = on_host && real_omp_get_mapped_ptr ? real_omp_get_mapped_ptr(on_host, device) : NULL;
    if (!address)
        return;
    if (keeps_outputs(t) || sanitizes(t) || hooked_late)
        index_block(block, (uintptr_t)address);
    if (checks_every_launch(t))
        forget_saved(range_of(address, block.size));
    begin_note(t, "block", 2);
    key_uint(t, "host", block.start);
    key_uint(t, "address", (uintptr_t)address);
}

bool still_mapped(int device, Range block)
{
    if (block.tag & PERMANENT || real_omp_target_is_present((void *)block.start, device))
        return true;
    remove_ranges(blocks_on(device), block);
    remove_ranges(sections_on(device), block);
    return false;
}

Range block_in(int device, uintptr_t start, size_t size, bool is_certain)
{
    Range range = {start, size, 0}, block;
    while ((block = find_range(blocks_on(device), range)).size)
        if (is_certain || still_mapped(device, block))
            return block;
    /* Older runtimes know of globals only once they have loaded the image. */
    if ((block = global_at(range)).size)
        return (Range){block.start, block.size, PERMANENT};
    if (is_certain || !range.start || !real_omp_target_is_present((void *)range.start, device))
        return (Range){0};
    return (Range){range.start, range.size ?: 1, UNSEEN};
}

Range first_block_in(int device, Range range, bool is_certain)
{
    Range first = {0};
    for (Range block; range.size && (block = block_at(device, range, is_certain)).size;) {
        first = block;
        range.size = block.start > range.start ? block.start - range.start : 0;
    }
    return first;
}

Range section_after(int device, uintptr_t pointer, bool is_certain)
{
    Range above = {pointer, -pointer, 0};
    if (!pointer || !find_range(sections_on(device), above).size)
        return (Range){0};
    Range next = first_block_in(device, above, is_certain);
    Range section = find_range(sections_on(device), next);
    if (!section.size || section.start != next.start || section.tag > pointer)
        return (Range){0};
    if (section.tag == UNKNOWN_BASE
        && look_up_pointer(device, pointer) != look_up_pointer(device, next.start) - (next.start - pointer))
        return (Range){0};
    return next;
}

void note_exposure(Thread *t, int device, int item, Range block, uintptr_t on_host, uintptr_t on_device)
{
    uintptr_t address = on_device - (on_host - block.start);
    if (!is_synthetic(t))
        remember_taken(block.start);
    bool is_watched = was_taken(block) && watch_exposed(t, device, block, address);
    begin_note(t, "exposed", 5);
    key_uint(t, "item", item);
    key_uint(t, "host", block.start);
    key_uint(t, "address", address);
    key_uint(t, "size", block.size);
    put_text(t, "watched");
    put_bool(t, is_watched);
    if (on_host < block.start) {
        add_range(&exposed_bases, (Range){on_device - on_host, 1, on_device});
        add_range(&exposed_sections, (Range){on_device, 1, address});
    }
    if (hooked_late)
        index_block(block, address);
}

void track_exposures(int64_t given_device, Lists lists)
{
    for (int i = 0; i < lists.count; i++) {
        int device = lists.types[i] & OMP_TGT_MAPTYPE_RETURN_PARAM ? device_number(given_device) : ON_HOST;
        uintptr_t begin = (uintptr_t)lists.begins[i], base = (uintptr_t)lists.bases[i];
        uintptr_t on_device = device == ON_HOST || runtime_is_unknown ? 0 : look_up_pointer(device, begin);
        if (on_device)
            remember_taken(begin);
        if (on_device && !real_omp_target_is_present((void *)(base - (on_device - begin)), device))
            add_range(&exposed_bases, (Range){on_device - begin, 1, base});
    }
}

uintptr_t exposed_base(uintptr_t on_host, uintptr_t on_device)
{
    uintptr_t base = find_range(&exposed_bases, (Range){on_device - on_host, 1, 0}).tag;
    return base < on_device ? base : 0;
}

uintptr_t section_with_base(uintptr_t base) { return find_range(&exposed_sections, (Range){base, 1, 0}).tag; }

void note_mapped_pointer(Thread *t, int device, const void *on_host, const void *on_device)
{
    Range block = place_routine(t, device) == ON_HOST ? (Range){0}
                                                      : block_at(device, range_of(on_host, 0), false);
    if (block.size)
        note_exposure(t, device, 0, block, (uintptr_t)on_host, (uintptr_t)on_device);
}

void remember_shared(const void *start, size_t size)
{
    Range block = range_of(start, size);
    lock_state();
    add_range(&shared, block);
    STORE(shared_start, LESSER(shared_start, block.start));
    if (shared_end < block.start + size)
        STORE(shared_end, block.start + size);
    unlock_state();
}

Range next_shared_in(Range *bytes)
{
    const uintptr_t start = LOAD(shared_start), end = LOAD(shared_end);
    Range found = {0};
    while (!found.size && bytes->size >= sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, (void *)bytes->start, sizeof word);
        bytes->start += sizeof word;
        bytes->size -= sizeof word;
        if (start <= word && word < end)
            found = shared_at((void *)word);
    }
    return found;
}

void forget_shared(const void *start) { remove_ranges(&shared, range_of(start, 0)); }
bool has_shared(void) { return LOAD(shared.tree); }
Range shared_at(const void *address) { return find_range(&shared, range_of(address, 0)); }
