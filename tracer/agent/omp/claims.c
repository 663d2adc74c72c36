/* Notices when constructs of different threads may map or unmap each other's blocks.
 *
 * Until they do, the remembered blocks are exact, and the runtime need not be asked. A question
 * would hold its table's lock while it waits for another thread's copy to a neighbouring block.
 */
#include "rules.h"

enum { MOST_CLAIMS = 1024, MOST_ITEMS = 64 };

static struct {
    const void *owner;
    int device;
    Range range;
} claims[MOST_CLAIMS];
static size_t count;

/* Launches and updates may share a block that is mapped already: they leave its count as it was. */
static bool can_share(int device, Range ours, Range theirs)
{
    return theirs.size != ALL_MEMORY.size && ours.size && is_within(ours, block_at(device, ours, true));
}

static void claim(const void *owner, int device, Range range, size_t others)
{
    for (size_t i = 0; i < others; i++)
        if (claims[i].device == device && ranges_overlap(claims[i].range, range)
            && !can_share(device, range, claims[i].range))
            distrust_blocks();
    if (count == MOST_CLAIMS)
        return distrust_blocks();
    claims[count].owner = owner;
    claims[count].device = device;
    claims[count++].range = range;
}

void claim_device(const void *owner, int device)
{
    lock_state();
    claim(owner, device, ALL_MEMORY, count);
    unlock_state();
}

void claim_items(const Construct *c)
{
    const uint64_t never_mapped = OMP_TGT_MAPTYPE_LITERAL | OMP_TGT_MAPTYPE_PRIVATE | OMP_TGT_MAPTYPE_ATTACH;
    const Lists lists = c->lists;
    if (c->kind == DATA_BEGIN || c->kind == DATA_END || lists.count > MOST_ITEMS)
        return claim_device(c, c->device);
    lock_state();
    size_t others = count;
    claim(c, c->device, (Range){0}, others); /* which overlaps only a whole device */
    for (int i = 0; i < lists.count; i++)
        if (lists.sizes[i] > 0 && !(lists.types[i] & never_mapped))
            claim(c, c->device, range_of(lists.begins[i], lists.sizes[i]), others);
    unlock_state();
}

void drop_claims(const void *owner)
{
    lock_state();
    for (size_t i = count; i-- > 0;)
        if (claims[i].owner == owner && i != --count)
            claims[i] = claims[count];
    unlock_state();
}
