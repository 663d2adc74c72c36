/* The runtime says whether an address is mapped, but not how far its block reaches. So extents are
 * remembered here, and each is checked with the runtime before it is believed. */
#include "rules.h"

enum { DEVICE_SETS = 256, PERMANENT = 1 };

static Ranges blocks[DEVICE_SETS], shared;
static uintptr_t shared_start = UINTPTR_MAX, shared_end; /* around all that there have been */

static Ranges *blocks_on(int device) { return &blocks[(unsigned)device % DEVICE_SETS]; }

void remember_block(int device, Range block) { add_range(blocks_on(device), block); }

void forget_blocks(void)
{
    for (int set = 0; set < DEVICE_SETS; set++)
        clear_ranges(&blocks[set]);
}

void note_block(Thread *t, int device, Range block)
{
    void *on_host = (void *)block.start;
    void *address = real_omp_get_mapped_ptr ? real_omp_get_mapped_ptr(on_host, device) : NULL;
    if (!address)
        return;
    begin_note(t, "block", 2);
    key_uint(t, "host", block.start);
    key_uint(t, "address", (uintptr_t)address);
}

bool still_mapped(int device, Range block)
{
    if (block.tag == PERMANENT || real_omp_target_is_present((void *)block.start, device))
        return true;
    remove_ranges(blocks_on(device), block);
    return false;
}

Range block_at(int device, Range range)
{
    Range block;
    while ((block = find_range(blocks_on(device), range)).size)
        if (still_mapped(device, block))
            return block;
    /* Older runtimes know of globals only once they have loaded the image. */
    if ((block = global_at(range)).size)
        return (Range){block.start, block.size, PERMANENT};
    bool present = range.start && real_omp_target_is_present((void *)range.start, device);
    return (Range){range.start, present ? range.size ?: 1 : 0, 0};
}

void note_exposure(Thread *t, int item, Range block, uintptr_t on_host, uintptr_t on_device)
{
    begin_note(t, "exposed", 4);
    key_uint(t, "item", item);
    key_uint(t, "host", block.start);
    key_uint(t, "address", on_device - (on_host - block.start));
    key_uint(t, "size", block.size);
}

void note_mapped_pointer(Thread *t, int device, const void *on_host, const void *on_device)
{
    Range block = place_routine(t, device) == ON_HOST ? (Range){0}
                                                      : block_at(device, range_of(on_host, 0));
    if (block.size)
        note_exposure(t, 0, block, (uintptr_t)on_host, (uintptr_t)on_device);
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
