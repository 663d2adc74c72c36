/* Blocks by their device address. Nothing is removed when one is unmapped, so the runtime is asked. */
#include "rules.h"

static Ranges blocks; /* the tags are host addresses */

void index_block(Range on_host, uintptr_t address)
{
    if (on_host.size)
        add_range(&blocks, (Range){address, on_host.size, on_host.start});
}

Row indexed_row(int device, uintptr_t address)
{
    Range block = find_range(&blocks, (Range){address, 0, 0});
    bool is_mapped = block.size && real_omp_get_mapped_ptr
                     && real_omp_get_mapped_ptr((void *)block.tag, device) == (void *)block.start;
    return (Row){.device = device, .host = block.tag, .address = block.start, .size = is_mapped ? block.size : 0};
}

bool is_near_indexed_block(uintptr_t address)
{
    uintptr_t start = address - LESSER(address, FURTHEST_BEFORE);
    return find_range(&blocks, (Range){start, address - start + FURTHEST_BEFORE, 0}).size;
}
