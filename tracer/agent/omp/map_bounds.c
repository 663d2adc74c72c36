/* `--sanitize`: notices a map that is longer than the host's allocation. */
#include "rules.h"

void check_map_bounds(Thread *t, const Construct *c)
{
    static Ranges fitting; /* walking the heap is slow, and loops repeat their maps */
    HostLayout layout = {0};
    const uint64_t unusual = OMP_TGT_MAPTYPE_LITERAL | OMP_TGT_MAPTYPE_ATTACH | OMP_TGT_MAPTYPE_NON_CONTIG;
    for (const Map *map = c->maps; map < c->maps + c->lists.count; map++) {
        Range range = range_of(map->begin, map->size), known = find_range(&fitting, range);
        if (!map->enters || map->size <= 0 || map->type & unusual || (known.start == range.start && known.size == range.size))
            continue;
        Extent extent = extent_at(t, &layout, range.start);
        size_t room = extent.range.start + extent.range.size - range.start;
        if (extent.kind != IN_ALLOCATION || !extent.range.size || range.size <= room) {
            add_range(&fitting, range);
            continue;
        }
        begin_note(t, "long map", 2);
        key_uint(t, "item", map - c->maps);
        key_uint(t, "size", room);
    }
    free_layout(&layout);
}
