/* The host's side of omp_target_memcpy and omp_target_memcpy_rect. */
#include "rules.h"

static size_t pitch_of(Box box, int dimension)
{
    size_t pitch = box.element;
    while (++dimension < box.dimensions)
        pitch *= box.shape[dimension];
    return pitch;
}

/* A region has three dimensions, so a box with more becomes several. */
static void capture_from(Thread *t, const char *role, Box box, int dimension, const uint8_t *start)
{
    int last = box.dimensions - 1;
    if (last - dimension >= 3) {
        for (size_t i = 0; i < box.volume[dimension]; i++)
            capture_from(t, role, box, dimension + 1, start + i * pitch_of(box, dimension));
        return;
    }
    Region region = span(start, box.volume[last] * box.element);
    if (last >= 1) {
        region.rows = box.volume[last - 1];
        region.row_pitch = pitch_of(box, last - 1);
        region.slice_pitch = region.rows * region.row_pitch;
    }
    if (last >= 2) {
        region.slices = box.volume[last - 2];
        region.slice_pitch = pitch_of(box, last - 2);
    }
    if (region_bytes(region))
        put_memory(t, role, region, 0);
}

void capture_box(Thread *t, const char *role, Box box)
{
    size_t bytes = box.dimensions * sizeof *box.volume;
    if (!box.array || box.dimensions < 1 || !readable(t, box.volume, bytes)
        || !readable(t, box.offsets, bytes) || !readable(t, box.shape, bytes))
        return;
    const uint8_t *start = box.array;
    for (int dimension = 0; dimension < box.dimensions; dimension++)
        start += box.offsets[dimension] * pitch_of(box, dimension);
    capture_from(t, role, box, 0, start);
}

bool begin_copy(Thread *t, int to, int from, Box source)
{
    note_interruption(t);
    if (!by_program(t))
        return false;
    place_routine(t, is_host(to) ? from : to);
    if (is_host(from) || shared_at(source.array).size)
        capture_box(t, "input", source);
    if (is_host(to) && sanitizes(t) && !is_synthetic(t))
        release_watched_ranges(t, ALL_MEMORY);
    return is_host(to);
}
