/* Captures host memory that a call reads or writes. */
#pragma once

/* Rows of bytes with gaps between them. The gaps are never touched. */
typedef struct {
    const uint8_t *start;
    size_t width, rows, row_pitch, slices, slice_pitch;
} Region;

static inline Region span(const void *start, size_t size)
{
    return (Region){start, size, 1, size, 1, size};
}

static inline size_t region_bytes(Region r) { return r.width * r.rows * r.slices; }

static inline const uint8_t *end_of(Region r)
{
    return r.start + (r.slices - 1) * r.slice_pitch + (r.rows - 1) * r.row_pitch + r.width;
}

/* memory.c */
/* The region's rows, back to back, as one value. */
void put_region_data(Thread *t, Region region);
/* The keys "address" and "shape". */
void key_region(Thread *t, Region region);
/* An "input" or "output" note. `command` ties it to an earlier call's "pending" note, or is 0. */
void put_memory(Thread *t, const char *role, Region region, uint64_t command);
/* The same for the open call's transfer. `was_copied`: the driver has just used every byte. */
void put_transferred(Thread *t, const char *role, Region region, bool was_copied);
void put_span(Thread *t, const char *role, const void *start, size_t size);
