#include "agent.h"

static const uint8_t *row_of(Region r, size_t index)
{
    return r.start + index / r.rows * r.slice_pitch + index % r.rows * r.row_pitch;
}

/* Rows that touch are one long row, which is quicker to check and to copy. */
static Region joined(Region r)
{
    if (r.rows > 1 && r.row_pitch != r.width)
        return r;
    size_t slice = r.width * r.rows;
    if (r.slices > 1 && r.slice_pitch != slice)
        return (Region){r.start, slice, 1, slice, r.slices, r.slice_pitch};
    return span(r.start, region_bytes(r));
}

void put_region_data(Thread *t, Region region)
{
    Region r = joined(region);
    size_t size = region_bytes(r);
    bool small = size <= INLINE_BYTES;
    if (small) {
        put_tagged(t, 0xc5, size, 2);
    } else if (t->session->calls_only) {
        put_byte(t, 0xd7);
        put_tagged(t, OMITTED_EXTENSION, size, 8);
        return;
    } else {
        begin_blob(t, size);
    }
    for (size_t row = 0; row < r.rows * r.slices; row++)
        (small ? put_raw : put_bulk)(t, row_of(r, row), r.width);
}

void key_region(Thread *t, Region r)
{
    const size_t shape[] = {r.width, r.rows, r.row_pitch, r.slices, r.slice_pitch};
    key_uint(t, "address", (uintptr_t)r.start);
    put_text(t, "shape");
    put_array(t, 5);
    for (int i = 0; i < 5; i++)
        put_uint(t, shape[i]);
}

static bool region_is_readable(Thread *t, Region r)
{
    for (size_t row = 0; row < r.rows * r.slices; row++)
        if (!readable(t, row_of(r, row), r.width))
            return false;
    return true;
}

/* What a snapshot writes has come from the device too. */
static __attribute__((noinline)) void look_for_nans(Thread *t, const char *role, Region r, uint64_t command)
{
    bool to_snapshot = is_synthetic(t) && !command;
    for (size_t row = 0; (to_snapshot || !strcmp(role, "output")) && row < r.rows * r.slices; row++)
        look_for_nan(t, row_of(r, row), r.width, to_snapshot);
}

/* Checking every page takes a third as long as copying it. The ends show a device's memory. */
static bool ends_are_readable(Region r) { return is_mapped(r.start) && is_mapped(end_of(r) - 1); }

static void capture(Thread *t, const char *role, Region region, uint64_t command, bool was_copied)
{
    if (t->session->calls_only)
        return;
    bool is_trusted = was_copied && region_bytes(region) > PAGE;
    if (!(is_trusted ? ends_are_readable(region) : region_is_readable(t, joined(region)))) {
        put_gap(t, "host memory that a call uses as %s could not be read", role);
        return;
    }
    begin_note(t, role, command ? 4 : 3);
    key_region(t, region);
    if (command)
        key_uint(t, "command", command);
    put_text(t, "data");
    put_region_data(t, region);
    if (rolls(t) && is_synthetic(t))
        count_snapshot_bytes(t, region_bytes(region));
    if (stops_on(t, STOP_ON_NAN))
        look_for_nans(t, role, joined(region), command);
}

void put_memory(Thread *t, const char *role, Region region, uint64_t command)
{
    capture(t, role, region, command, false);
}

void put_transferred(Thread *t, const char *role, Region region, bool was_copied)
{
    capture(t, role, region, 0, was_copied && !is_synthetic(t));
}

/* Flattened, so that the work for rows and slices folds away. */
__attribute__((flatten)) void put_span(Thread *t, const char *role, const void *start, size_t size)
{
    put_memory(t, role, span(start, size), 0);
}
